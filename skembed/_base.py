"""Base class of ComE and BiNE: input validation, ids, warm-start checks and back-end selection."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skembed._backend import Backend, CpuBackend, DeviceError, open_backend
from skembed._backend.primitives import round_up_dimensions
from skembed._embedding.terms import MAX_WINDOW
from skembed._graph.attributes import Attributes
from skembed._graph.graph import Graph, GraphInput, GraphLike, as_edges, as_graph
from skembed._graph.ids import IdIndex, Ids, are_ids_equal, check_ids, reindex_columns
from skembed._graph.validation import LARGE_IDS_REMEDY, MAX_NODES
from skembed._utils.extras import import_extra
from skembed._utils.isolation import IsolatedTransformer
from skembed._utils.messages import ErrorMessage, Option, PythonOnly
from skembed._utils.resources import check_memory, register_fit
from skembed._utils.seeds import Seed, as_generator
from skembed._utils.sklearn import Interval, StrOptions

POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
NON_NEGATIVE_REAL = Interval(Real, 0, np.inf, closed="left")
POSITIVE_REAL = Interval(Real, 0, np.inf, closed="neither")
AUTO = StrOptions({"auto"})

MAX_DIMENSIONS = 4096
MAX_EDGE_SAMPLE_SIZE = 500

# Peak memory of a fit with attributes, in bytes: per stored value of the table, and per embedding
# dimension for each node and each feature.
BYTES_PER_DENSE_VALUE = 14
BYTES_PER_SPARSE_VALUE = 24
BYTES_PER_NODE_DIMENSION = 8
BYTES_PER_FEATURE_DIMENSION = 12


class QueryRows(NamedTuple):
    """The validated input of a query.

    Attributes
    ----------
    matrix : csr_array of shape (n_rows, n_features_in_)
        Each row's edges to the fitted columns.
    row_ids : ndarray of shape (n_rows,) or None
    graph : Graph or None
        The whole input, with its attributes and its edges to nodes that were not fitted. None if
        its rows have no unique ids, in which case it has no attributes either.
    """

    matrix: sparse.csr_array
    row_ids: Ids
    graph: Graph | None


def estimate_attribute_bytes(table: Attributes, n_dimensions: int) -> float:
    """Estimate the peak memory that `table` adds to a fit in `n_dimensions` dimensions."""
    assert table is not None
    n_rows, n_columns = table.shape
    if isinstance(table, sparse.sparray):
        value_bytes = BYTES_PER_SPARSE_VALUE * table.nnz
    else:
        density = table.sparse.density if n_columns and hasattr(table, "sparse") else 1
        value_bytes = BYTES_PER_DENSE_VALUE * n_rows * n_columns * density
    bytes_per_dimension = (
        BYTES_PER_NODE_DIMENSION * n_rows + BYTES_PER_FEATURE_DIMENSION * n_columns
    )
    return float(value_bytes + bytes_per_dimension * n_dimensions)


def get_edge_sample_indices(n_entries: int) -> np.ndarray:
    """Return the indices of the evenly spaced CSR entries that `edge_sample_` stores."""
    return np.arange(0, n_entries, 1 + n_entries // MAX_EDGE_SAMPLE_SIZE)


class GraphEmbedding(ClassNamePrefixFeaturesOutMixin, IsolatedTransformer):
    """Base class of transformers whose `X` holds rows of edges to the fitted columns."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [Interval(Integral, 1, MAX_DIMENSIONS, closed="both")],
        "alpha": [NON_NEGATIVE_REAL],
        "beta": [NON_NEGATIVE_REAL],
        "window": [Interval(Integral, 1, MAX_WINDOW, closed="both")],
        "negative_weight": [POSITIVE_REAL],
        "learning_rate": [POSITIVE_REAL],
        "max_iter": [POSITIVE_INTEGER],
        "warm_start": ["boolean"],
        "device": [StrOptions({"cpu", "cuda"})],
        "n_jobs": [POSITIVE_INTEGER, Interval(Integral, None, -1, closed="right"), None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    }
    _bipartite: ClassVar[bool]
    # Peak memory of a fit, in bytes per node and embedding dimension.
    _bytes_per_dimension: ClassVar[float] = 10.0
    _training_backend: Backend | None = None  # Set during a fit on a cluster.

    n_components: int
    warm_start: bool
    device: str
    n_jobs: int | None
    random_state: Seed

    embedding_: np.ndarray
    n_features_in_: int
    row_ids_: Ids
    column_ids_: Ids
    n_entries_: int
    edge_sample_: np.ndarray

    def fit(self, X: GraphLike, y: object = None) -> Self:
        raise NotImplementedError

    def transform(self, X: GraphLike) -> Any:
        raise NotImplementedError

    def fit_transform(self, X: GraphLike, y: object = None) -> Any:
        """Fit the model and return a copy of `embedding_`, which equals ``transform(X)``.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network
            The graph to fit.
        y : ignored
            Not used, present for API consistency by convention.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            The embedding of the rows of `X`.
        """
        self.fit(X)
        return self._as_output(self.embedding_.copy(), self.row_ids_)

    def vectors(self, X: GraphLike | None = None) -> Any:
        """Return the embedding as a DataFrame indexed by id.

        Parameters
        ----------
        X : matrix, DataFrame, Graph or network, default=None
            The rows to embed. If None, the fitted rows.

        Returns
        -------
        pandas.DataFrame of shape (n_rows, n_components)
            One embedding vector per row.
        """
        check_is_fitted(self)
        if X is None:
            return self._make_frame(self.embedding_, self.row_ids_, self.get_feature_names_out())
        _, row_ids = self._check_rows(X)
        embedding = np.asarray(self.transform(X))
        return self._make_frame(embedding, row_ids, self.get_feature_names_out())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.input_tags.pairwise = not self._bipartite
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    @property
    def _is_warm_start(self) -> bool:
        return self.warm_start and hasattr(self, "embedding_")

    @property
    def _accepts_dislikes(self) -> bool:
        """Whether the estimator uses `Graph.dislikes`. Only a ranking model can."""
        return self._bipartite

    def _check_graph(self, X: GraphLike) -> GraphInput:
        """Validate the input of `fit`, and convert it to a `Graph`. Only that may be read later.

        The ids in the result are copies, which the fitted model may keep.
        """
        if isinstance(X, sparse.sparray | sparse.spmatrix) and max(X.shape) <= MAX_NODES:
            # Check before the conversion to CSR, which is slow for billions of rows.
            self._check_fit_memory(X)
        graph, row_ids, column_ids = as_graph(X, bipartite=self._bipartite)
        matrix = graph.matrix
        self._check_fit_memory(matrix, graph.attributes, graph.column_attributes)
        self._check_dislikes(graph)

        if 0 in matrix.shape:
            # scikit-learn's estimator checks match this wording.
            axis_name = "sample" if matrix.shape[0] == 0 else "feature"
            raise ValueError(
                f"The graph has no edges: 0 {axis_name}(s) (shape={matrix.shape}) while a minimum "
                "of 1 is required."
            )
        if matrix.nnz == 0:
            raise ValueError("The graph has no edges.")

        if isinstance(X, Graph):
            # The fitted model must not share its ids with the caller.
            row_ids = X.row_ids.copy()
            column_ids = X.column_ids.copy() if X.bipartite else row_ids
        elif row_ids is not None:
            # `as_graph` accepts duplicate row ids, which are valid only in queries.
            check_ids(row_ids, len(row_ids), "row")

        if self._is_warm_start:
            self._check_warm_start(matrix, row_ids, column_ids)
        return GraphInput(graph, row_ids, column_ids)

    def _check_dislikes(self, graph: Graph) -> None:
        """Raise ValueError if `graph` has dislikes that this estimator would ignore."""
        if graph.dislikes is not None and not self._accepts_dislikes:
            raise ValueError(
                ErrorMessage(
                    f"{type(self).__name__} requires positive edge weights, but "
                    f"{graph.dislikes.nnz:,} entries of the graph are ratings of at most 0. To "
                    "treat every rated pair as an edge, read the graph with ",
                    Option("weight", None),
                    ".",
                    PythonOnly(" To remove those pairs, pass graph.drop_dislikes()."),
                )
            )

    @staticmethod
    def _compute_graph_attributes(
        matrix: sparse.csr_array, row_ids: Ids, column_ids: Ids
    ) -> dict[str, Any]:
        """Return the fitted attributes that describe the training graph, by name."""
        entries = get_edge_sample_indices(matrix.nnz)
        row_indices = np.searchsorted(matrix.indptr, entries, side="right") - 1
        return {
            "n_features_in_": matrix.shape[1],
            "row_ids_": row_ids,
            "column_ids_": column_ids,
            "n_entries_": int(matrix.nnz),
            "edge_sample_": np.array([row_indices, matrix.indices[entries]], dtype=np.int64),
        }

    def _check_warm_start(self, matrix: sparse.csr_array, row_ids: Ids, column_ids: Ids) -> None:
        """Raise ValueError if the fitted model cannot initialize a fit on `matrix`.

        A warm start on only the new edges would overwrite what the model has learned. It is
        detected as a graph that has at most half as many entries as the fitted one, and that lacks
        most of `edge_sample_`.
        """
        if self.n_components != self._n_features_out:
            raise ValueError(
                ErrorMessage(
                    "warm_start cannot change ",
                    Option("n_components"),
                    f" from {self._n_features_out} to {self.n_components}. Set warm_start=False.",
                )
            )
        # A model loaded from a format-1 file has neither `n_entries_` nor `edge_sample_`.
        if 2 * matrix.nnz > getattr(self, "n_entries_", 0):
            return

        rows, columns = self.edge_sample_
        rows = _map_node_indices(rows, self.row_ids_, row_ids, matrix.shape[0])
        columns = _map_node_indices(columns, self.column_ids_, column_ids, matrix.shape[1])
        has_endpoints = (rows >= 0) & (columns >= 0)
        rows, columns = rows[has_endpoints], columns[has_endpoints]
        if len(rows) == 0 or np.mean(matrix[rows, columns] > 0) < 0.5:
            raise ValueError(
                "warm_start requires the whole graph, but most of the fitted edges are missing: "
                f"got {matrix.nnz:,} entries, and the fitted graph had {self.n_entries_:,}. Fit on "
                "the old edges and the new together. To embed only new nodes, use transform."
            )

    def _check_fit_memory(
        self, matrix: sparse.sparray, *attribute_tables: Attributes, extra_bytes: float = 0
    ) -> None:
        """Raise an error if the estimated peak memory of a fit exceeds the host's memory."""
        if self._training_backend is not None:
            return
        tables = [table for table in attribute_tables if table is not None]
        n_dimensions = round_up_dimensions(self.n_components)
        attribute_bytes = sum(estimate_attribute_bytes(table, n_dimensions) for table in tables)
        subject = f"{self._count_nodes(matrix):,} nodes"
        remedy = PythonOnly(" " + LARGE_IDS_REMEDY)
        if tables:
            subject += f" with {sum(table.shape[1] for table in tables):,} attributes"
            remedy = PythonOnly(" Or pass fewer attributes.")
        check_memory(
            self._estimate_fit_bytes(matrix) + attribute_bytes + extra_bytes,
            f"Fitting {subject} in {self.n_components} dimensions",
            ErrorMessage("Lower ", Option("n_components"), ".", remedy),
        )

    def _count_nodes(self, matrix: sparse.sparray) -> int:
        return sum(matrix.shape) if self._bipartite else matrix.shape[0]

    def _estimate_fit_bytes(self, matrix: sparse.sparray) -> float:
        bytes_per_node = self._bytes_per_dimension * round_up_dimensions(self.n_components) + 100
        return self._count_nodes(matrix) * bytes_per_node + 16.0 * matrix.nnz

    @contextmanager
    def _open_training_context(
        self, matrix: sparse.csr_array
    ) -> Iterator[tuple[Backend, np.random.Generator]]:
        """Yield the back end and the random generator for a fit on `matrix`."""
        backend = self._training_backend or open_backend(self.device, self.n_jobs)
        with register_fit(), backend:
            backend.check_device_memory(self._estimate_fit_bytes(matrix))
            yield backend, as_generator(self.random_state)

    def _open_query_backend(self) -> Backend:
        """Return the back end of `device`, or warn and fall back to the CPU if it is unusable."""
        try:
            return open_backend(self.device, self.n_jobs)
        except DeviceError as error:
            warnings.warn(f"This fitted model runs on the CPU instead. {error}", stacklevel=5)
            return CpuBackend(self.n_jobs)

    def _check_rows(self, X: GraphLike) -> tuple[sparse.csr_array, Ids]:
        """Validate a query, and return its (n_rows, n_features_in_) matrix and its row ids."""
        matrix, row_ids, _ = self._convert_query(X)
        return matrix, row_ids

    def _convert_query(self, X: GraphLike) -> QueryRows:
        """Validate a query, and align its columns with the fitted ones."""
        check_is_fitted(self)
        graph: Graph | None = None
        if sparse.issparse(X) or isinstance(X, np.ndarray):
            # A `Graph` would allocate an id per column, which takes longer than a small query.
            matrix, row_ids, column_ids = as_edges(X)
        else:
            graph, row_ids, column_ids = as_graph(X, bipartite=self._bipartite)
            self._check_dislikes(graph)
            matrix = graph.matrix
            if not are_ids_equal(graph.row_ids, row_ids):
                graph = None
        matrix = reindex_columns(matrix, column_ids, self.column_ids_)
        if matrix.shape[1] != self.n_features_in_:
            self._raise_shape_error(matrix.shape)
        return QueryRows(matrix, row_ids, graph)

    def _raise_shape_error(self, shape: tuple[int, ...]) -> None:
        raise ValueError(
            f"X has {shape[1]} features, but {type(self).__name__} is expecting "
            f"{self.n_features_in_} features as input. {self._get_shape_remedy(shape)}"
        )

    def _get_shape_remedy(self, shape: tuple[int, ...]) -> str:
        """Return the advice for a query of this `shape`, whose number of columns is wrong."""
        raise NotImplementedError

    @staticmethod
    def _find_previous_indices(
        ids: Ids, n_nodes: int, previous_ids: Ids, n_previous_nodes: int
    ) -> np.ndarray:
        """Return each node's index in the previous fit, or -1 for a new node.

        Nodes are matched by id if both graphs have ids, and by index otherwise.
        """
        if ids is not None and previous_ids is not None:
            indices = IdIndex.get_cached(previous_ids).find_indices(ids)
            if indices.max() < 0:
                raise ValueError(
                    "warm_start requires a graph that shares ids with the fitted one, but none of "
                    f"its {n_nodes} ids was fitted. Set warm_start=False."
                )
            return indices
        if n_nodes < n_previous_nodes:
            raise ValueError(
                f"warm_start expected at least the {n_previous_nodes} fitted nodes, got {n_nodes}. "
                "In a matrix, fitted nodes must keep their indices and new nodes must come last; "
                "to remove nodes, fit on a Graph."
            )
        indices = np.arange(n_nodes)
        indices[n_previous_nodes:] = -1
        return indices

    def _as_output(self, embedding: np.ndarray, ids: Ids) -> Any:
        """Return `embedding`, as a DataFrame indexed by `ids` if pandas output is configured."""
        output_config = getattr(self, "_sklearn_output_config", {})
        container = output_config.get("transform", get_config()["transform_output"])
        if ids is None or container != "pandas":
            return embedding
        return self._make_frame(embedding, ids, self.get_feature_names_out())

    @staticmethod
    def _make_frame(values: Any, ids: Ids, columns: Any = None) -> Any:
        """Return a DataFrame indexed by `ids`, with a copy of a 2D array or a dict of columns."""
        pandas = import_extra("pandas", "pandas")
        index = None if ids is None else pandas.Index(ids, dtype=ids.dtype, tupleize_cols=False)
        # numpy copies an array, because the copy that pandas makes is in column-major order.
        frame = pandas.DataFrame(values.copy(), index, columns, copy=isinstance(values, dict))
        frame.index.name = "id"
        return frame


def _map_node_indices(indices: np.ndarray, previous_ids: Ids, ids: Ids, n_nodes: int) -> np.ndarray:
    """Map node indices of the fitted graph to a graph of `n_nodes` nodes, with -1 if absent."""
    if ids is None or previous_ids is None:
        return np.where(indices < n_nodes, indices, -1)
    return IdIndex(ids).find_indices(previous_ids[indices])
