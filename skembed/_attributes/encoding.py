"""Encoding of node attributes as vectors: scaling, one-hot encoding and truncated SVD.

scikit-learn estimates the parameters. The fitted encoder keeps only arrays, so that a model file
can store it without pickle.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import OneHotEncoder, normalize

from skembed._attributes.scaling import MIN_VOCABULARY_SIZE, Scaling, fit_scaling
from skembed._attributes.tables import (
    CategoricalColumns,
    Features,
    as_canonical_csr,
    select_columns,
    split_table,
)
from skembed._backend import Backend
from skembed._graph.attributes import Attributes
from skembed._graph.csr import normalize_rows
from skembed._utils.messages import ErrorMessage, Option, PythonOnly
from skembed._utils.records import check_array, check_field

MAX_VARIANCE_SAMPLE_SIZE = 2048
# Features are correlated if their largest principal variance exceeds this multiple of the
# Marchenko-Pastur bound.
MIN_SPIKE_RATIO = 1.5


class AttributeEncoder(NamedTuple):
    """The fitted map from a table of node attributes to features, and from features to vectors.

    The features are the numeric columns that are not terms, then the terms, then one indicator
    column per category.

    Attributes
    ----------
    column_names : ndarray of str or None
        The column names, if the table is a DataFrame.
    categories : dict of str to ndarray
        The categories of each categorical column.
    term_mask : ndarray of shape (n_numeric_columns,)
        Whether each numeric column holds the term frequencies of a bag of words.
    term_norm : float
        The L2 norm to which the scaled terms of a row are normalized.
    offsets, scales : ndarray of shape (n_numeric_columns,)
        A numeric column x is scaled to ``(x - offset) * scale``.
    components : ndarray of shape (n_features, n_dimensions)
        The projection of the features, scaled to a total variance of 1.
    projected_mean : ndarray of shape (n_dimensions,)
        The mean of the projected training features.
    """

    column_names: np.ndarray | None
    categories: dict[str, np.ndarray]
    term_mask: np.ndarray
    term_norm: float
    offsets: np.ndarray
    scales: np.ndarray
    components: np.ndarray
    projected_mean: np.ndarray

    @classmethod
    def fit(cls, table: Attributes, n_dimensions: int, seed: int) -> tuple[Self, Features, bool]:
        """Fit an encoder to a table with one row per node.

        Returns
        -------
        encoder : AttributeEncoder
        features : ndarray or csr_array of shape (n_nodes, n_features)
            Equal to ``encoder.extract_features(table)``.
        is_correlated : bool
            Whether the features have a principal component that independent columns would not.
        """
        column_names = getattr(table, "columns", None)
        if column_names is not None:
            column_names = np.array([str(name) for name in column_names], dtype=np.object_)
        numeric, categorical = split_table(table)
        numeric, scaling = _fit_scaling(numeric)
        encoder = cls(
            column_names=column_names,
            categories={name: column.find_categories() for name, column in categorical.items()},
            **scaling._asdict(),
            components=np.empty(0),
            projected_mean=np.empty(0),
        )
        features = encoder._encode_columns(numeric, categorical)
        if features.shape[1] == 0:
            raise ValueError(
                "Expected attributes with a numeric column or a category that at least two nodes "
                f"share, got neither in the columns {list(categorical)[:10]}."
            )
        components, projected_mean, is_correlated = _fit_projection(features, n_dimensions, seed)
        encoder = encoder._replace(components=components, projected_mean=projected_mean)
        return encoder, features, is_correlated

    @property
    def feature_names(self) -> list[str | int]:
        """The name of each feature: a column name, a column index, or "column=category"."""
        numeric_names: list[str | int] = list(range(len(self.scales)))
        if self.column_names is not None:
            numeric_names = [name for name in self.column_names if name not in self.categories]
        names = [numeric_names[index] for index in np.argsort(self.term_mask, kind="stable")]
        for name, categories in self.categories.items():
            names.extend(f"{name}={category}" for category in categories)
        return names

    @property
    def n_input_columns(self) -> int:
        """The number of columns of the fitted table."""
        return len(self.scales) + len(self.categories)

    def extract_features(self, table: Attributes) -> Features:
        """Return the (n_rows, n_features) features of `table`, with 0 for a missing value."""
        numeric, categorical = split_table(table, self.column_names, self.categories)
        if numeric.shape[1] != len(self.scales):
            raise ValueError(
                f"The model was fitted on {len(self.scales)} numeric attributes, but X has "
                f"{numeric.shape[1]}."
            )
        return self._encode_columns(numeric, categorical)

    def project_features(self, host: Backend, features: Features) -> np.ndarray:
        """Return centered (n_rows, n_dimensions) vectors whose mean squared norm is about 1.

        A row whose features are all 0 has unknown attributes, and gets a zero vector.
        """
        if features.shape[0] == 0:
            return self.components[:0]
        if isinstance(features, np.ndarray):
            vectors = host.prepare_matmul(self.components)(features)
            has_attributes = features.any(axis=1)
        else:
            vectors = features @ self.components
            has_attributes = np.diff(features.indptr) > 0
        vectors -= self.projected_mean
        vectors *= np.reshape(has_attributes, (-1, 1))
        has_only_terms = self.term_mask.sum() == len(self.components)
        return normalize_rows(vectors) if has_only_terms else vectors

    def check_fields(self, n_dimensions: int) -> None:
        """Raise ValueError if a field's dtype or shape is inconsistent with the other fields."""
        n_numeric_columns = len(self.scales)
        if self.column_names is not None:
            n_numeric_columns = sum(name not in self.categories for name in self.column_names)
        check_array("term_mask", self.term_mask, np.bool_, n_numeric_columns)
        check_field(
            "term_norm", self.term_norm > 0, f"expected a positive value, got {self.term_norm}"
        )
        check_array("offsets", self.offsets, np.float64, n_numeric_columns)
        check_array("scales", self.scales, np.float64, n_numeric_columns)
        n_features = len(self.feature_names)
        check_array("components", self.components, np.float32, n_features, n_dimensions)
        check_array("projected_mean", self.projected_mean, np.float32, n_dimensions)

    def _encode_columns(self, numeric: Features, categorical: CategoricalColumns) -> Features:
        """Scale the (n_rows, n_numeric_columns) `numeric`, and append the category indicators."""
        blocks = [self._scale_columns(numeric, ~self.term_mask)]
        if self.term_mask.any():
            terms = as_canonical_csr(select_columns(numeric, self.term_mask))
            terms = _scale_sparse_columns(terms, self.scales[self.term_mask])
            if terms.nnz:
                normalize(terms, copy=False).data *= np.float32(self.term_norm)
            blocks.append(terms)
        if any(map(len, self.categories.values())):
            blocks.append(self._encode_categories(categorical, numeric.shape[0]))

        blocks = [block for block in blocks if block.shape[1]] or blocks
        if len(blocks) == 1:
            return blocks[0]
        return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr", np.float32)

    def _scale_columns(self, numeric: Features, column_mask: np.ndarray) -> Features:
        """Return the scaled columns in `column_mask`. Sparse ones stay sparse unless centered."""
        columns = select_columns(numeric, column_mask)
        offsets, scales = self.offsets[column_mask], self.scales[column_mask]
        if sparse.issparse(columns) and not offsets.any():
            return _scale_sparse_columns(columns, scales)
        scaled = columns - offsets
        scaled *= scales
        return np.nan_to_num(scaled, copy=False).astype(np.float32)

    def _encode_categories(self, categorical: CategoricalColumns, n_rows: int) -> sparse.csr_array:
        """Return the (n_rows, n_categories) indicators. There must be at least one category."""
        categories = {name: values for name, values in self.categories.items() if len(values)}
        sizes = [len(values) for values in categories.values()]
        if n_rows == 0:
            return sparse.csr_array((0, sum(sizes)), dtype=np.float32)
        indices = [
            categorical[name].find_category_indices(values) for name, values in categories.items()
        ]
        one_hot = OneHotEncoder(
            categories=[np.arange(size) for size in sizes],
            dtype=np.float32,
            handle_unknown="ignore",
        )
        return sparse.csr_array(one_hot.fit_transform(np.column_stack(indices)))


def apply_attribute_transformer(
    table: Attributes, transformer: TransformerMixin | None
) -> Attributes:
    """Return the input of a fitted encoder: `table` after the user's fitted `transformer`, if any.

    Raises ValueError if `table` is None, because a model that has an encoder requires attributes.
    """
    if table is None:
        raise ValueError(
            ErrorMessage(
                "This model uses node attributes, but X has none. Pass ",
                Option("attributes"),
                PythonOnly(", as in Graph(X, attributes=table)"),
                ". Mark unknown attributes with NaN, or with an empty sparse row.",
            )
        )
    return table if transformer is None else transformer.transform(table)


def _fit_scaling(numeric: Features) -> tuple[Features, Scaling]:
    """Return `numeric`, converted to CSR if it is a dense bag of words, and its scaling.

    Terms are scaled alike in both formats, and the sparse one takes a fraction of the time.
    """
    if isinstance(numeric, np.ndarray) and numeric.shape[1] >= MIN_VOCABULARY_SIZE:
        is_stored = numeric != 0
        if 2 * np.count_nonzero(is_stored) < numeric.size:
            coordinates = np.unravel_index(np.flatnonzero(is_stored), numeric.shape)
            entries = sparse.csr_array((numeric[coordinates], coordinates), numeric.shape)
            terms = as_canonical_csr(entries)
            scaling = fit_scaling(terms)
            if scaling.term_mask.all():
                return terms, scaling
    return numeric, fit_scaling(numeric)


def _scale_sparse_columns(matrix: sparse.csr_array, scales: np.ndarray) -> sparse.csr_array:
    """Return a float32 copy of `matrix` whose columns are multiplied by `scales`."""
    data = (matrix.data * scales[matrix.indices]).astype(np.float32)
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _fit_projection(
    features: Features, n_dimensions: int, seed: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return `components`, `projected_mean`, and whether the features are correlated.

    Up to `n_dimensions` features are zero-padded. More are reduced by a truncated SVD.
    """
    n_rows, n_features = features.shape
    components = np.eye(n_features, n_dimensions, dtype=np.float32)
    if n_features > n_dimensions:
        with np.errstate(invalid="ignore", divide="ignore"):  # The total variance may be 0.
            svd = TruncatedSVD(n_dimensions, n_iter=2, random_state=seed).fit(features)
        n_missing = n_dimensions - len(svd.components_)
        components[:] = np.pad(svd.components_.T, ((0, 0), (0, n_missing)))

    means = np.asarray(features.mean(axis=0), dtype=np.float64)
    sample = features[:: 1 + n_rows // MAX_VARIANCE_SAMPLE_SIZE]
    projected = sample @ components - means @ components
    principal_variances = np.linalg.eigvalsh(projected.T @ projected / len(projected))

    # The upper edge of the Marchenko-Pastur distribution bounds the principal variances of
    # independent columns.
    mean_variance = np.mean((sample**2).mean(axis=0) - means**2)
    null_bound = (1 + np.sqrt(n_features / len(projected))) ** 2 * mean_variance
    is_correlated = bool(principal_variances[-1] > MIN_SPIKE_RATIO * null_bound)

    components /= np.float32(np.sqrt(principal_variances.sum()) or 1)
    return components, (means @ components).astype(np.float32), is_correlated
