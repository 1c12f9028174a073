"""External per-node data that describes results without being fitted, such as ground truth."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skembed._graph.attributes import ID_REMEDY, as_attribute_frame, index_by_id
from skembed._graph.frames import Frame, get_frame_ids
from skembed._graph.ids import IdIndex, Ids, as_ids
from skembed._utils.extras import import_extra
from skembed._utils.messages import ErrorMessage, Option

if TYPE_CHECKING:
    import pandas

type NodeTable = Frame | Mapping[Hashable, object] | ArrayLike

N_TOP_CATEGORIES = 3


class NodeColumn(NamedTuple):
    """One value per node.

    Attributes
    ----------
    name : hashable
    values : ndarray of shape (n_nodes,)
        Floats, with NaN if missing; or indices into `categories`, with -1 if missing.
    categories : ndarray of shape (n_categories,) or None
        In descending order of frequency. None for a numeric column.
    """

    name: Hashable
    values: np.ndarray
    categories: np.ndarray | None

    @property
    def is_present(self) -> np.ndarray:
        """The mask, of shape (n_nodes,), of the nodes that have a value."""
        return ~np.isnan(self.values) if self.categories is None else self.values >= 0

    def compute_means(self, labels: np.ndarray, n_labels: int) -> np.ndarray:
        """Return the mean of a numeric column for each label, or NaN if it has no values.

        `labels` has shape (n_nodes,) and values in [-1, n_labels). Label -1 is ignored.
        """
        mask = self.is_present & (labels >= 0)
        counts = np.bincount(labels[mask], minlength=n_labels)
        sums = np.bincount(labels[mask], self.values[mask], n_labels)
        return sums / np.where(counts > 0, counts, np.nan)

    def find_top_categories(
        self, labels: np.ndarray, n_labels: int
    ) -> list[list[tuple[int, float]]]:
        """Return, for each label, the categories whose fraction most exceeds their overall one.

        Each is a pair of an index into `categories`, and its fraction of the label's values.
        `labels` is as in `compute_means`.
        """
        assert self.categories is not None
        is_present = self.is_present
        mask = is_present & (labels >= 0)
        entries = np.ones(mask.sum()), (labels[mask], self.values[mask])
        counts = sparse.csr_array(entries, (n_labels, len(self.categories)))
        rows = np.arange(n_labels).repeat(np.diff(counts.indptr))
        fractions = counts.data / counts.sum(axis=1)[rows]
        overall_counts = np.bincount(self.values[is_present])
        excesses = fractions - overall_counts[counts.indices] / is_present.sum()

        order = np.lexsort((-excesses, rows))
        is_top = np.arange(counts.nnz) - counts.indptr[rows] < N_TOP_CATEGORIES
        top_categories: list[list[tuple[int, float]]] = [[] for _ in range(n_labels)]
        for entry in order[is_top & (excesses[order] > 0)]:
            top_categories[rows[entry]].append((int(counts.indices[entry]), fractions[entry]))
        return top_categories


def align_node_columns(
    table: NodeTable, ids: Ids, n_nodes: int, parameter: str
) -> list[NodeColumn]:
    """Return the columns of `table` in the order of `ids`, which are the indices if None.

    A DataFrame, a Series or a mapping is matched by id, and may omit nodes. A 1D array must be in
    node order. `parameter` is used in error messages.
    """
    pandas = import_extra("pandas", "pandas")
    if isinstance(table, Mapping):
        index = pandas.Index(as_ids(table), name="id", tupleize_cols=False)
        table = pandas.Series(list(table.values()), index, name="value")
    frame = as_attribute_frame(table)
    if frame is None:
        if np.shape(table) != (n_nodes,):  # type: ignore[arg-type]
            raise ValueError(
                ErrorMessage(
                    Option(parameter),
                    " must be a DataFrame, a Series or a dict, indexed by id, or an array of shape "
                    f"({n_nodes},), got shape {np.shape(table)}.",  # type: ignore[arg-type]
                )
            )
        return [_convert_column("value", pandas.Series(table), np.arange(n_nodes))]

    frame, row_indices = _match_rows(frame, np.arange(n_nodes) if ids is None else ids, parameter)
    names = ["value" if name is None else name for name in frame.columns]
    return [
        _convert_column(name, frame.iloc[:, index], row_indices) for index, name in enumerate(names)
    ]


def _match_rows(
    frame: "pandas.DataFrame", ids: np.ndarray, parameter: str
) -> tuple["pandas.DataFrame", np.ndarray]:
    """Return `frame` without its id column, and the row of each of `ids`, or -1 if it has none."""
    frame, frame_ids, id_location = index_by_id(frame, ids)
    row_indices = IdIndex(frame_ids).find_indices(ids, distinct=True)
    is_missing = row_indices < 0
    # A default index that omits nodes is more likely row numbers than ids.
    if is_missing.all() or (is_missing.any() and get_frame_ids(frame) is None):
        raise ValueError(
            ErrorMessage(
                Option(parameter),
                f" has no row for {is_missing.sum():,} of the {len(ids):,} nodes, such as "
                f"{ids[is_missing][:1].tolist()[0]!r}. Its {id_location} holds ids such as "
                f"{frame_ids[:3].tolist()}. {ID_REMEDY}",
            )
        )
    return frame, row_indices


def _convert_column(name: Hashable, series: "pandas.Series", row_indices: np.ndarray) -> NodeColumn:
    """Return the entries of `series` at `row_indices`, where -1 gives a missing value."""
    if series.dtype == object:
        series = (
            series.convert_dtypes()
        )  # Recognizes numbers and booleans that are mixed with None.
    if series.dtype.kind in "biuf":
        values = np.append(series.to_numpy(dtype=np.float64, na_value=np.nan), np.nan)[row_indices]
        return NodeColumn(name, np.where(np.isfinite(values), values, np.nan), None)

    try:
        codes, categories = series.factorize()
    except TypeError:  # The values are unhashable, such as lists.
        codes, categories = series.map(str, na_action="ignore").factorize()
    codes = np.append(codes, -1)[row_indices]
    counts = np.bincount(codes + 1)[1:]
    order = np.argsort(-counts, kind="stable")
    ranks = np.append(order.argsort(), -1)
    return NodeColumn(name, ranks[codes], as_ids(categories[order[counts[order] > 0]]))
