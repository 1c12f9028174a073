"""Aggregation of an edge list into one weight per node pair, according to the kind of weight."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._graph.building import (
    EdgeLocator,
    check_finite_weights,
    make_negative_total_error,
    sum_signed_weights,
    symmetrize_matrix,
)
from skembed._graph.column_names import is_count_name, is_rating_name
from skembed._graph.columns import EdgeOptions
from skembed._graph.events import Events
from skembed._graph.ids import remap_entries
from skembed._graph.pairs import encode_pairs, find_unique_keys

MAX_RATING_LEVELS = 20
_MIN_RATINGS = 20  # The distribution of fewer weights does not identify them as ratings.
# Users rarely rate an item twice, so a table with a larger fraction of duplicates holds counts.
_MAX_DUPLICATE_RATING_FRACTION = 0.25
# The feedback of a few users, or on a few items, lists every pair by chance.
_MIN_FLATTENED_AXIS_LENGTH = 4
# The kind of weight may be inferred wrongly from a table of up to this length. See `table_rows`.
_MAX_RETAINED_TABLE_ROWS = 10_000

type Endpoints = tuple[np.ndarray, np.ndarray]  # (row_indices, column_indices)
type SignedEdges = tuple[sparse.csr_array, sparse.csr_array | None]  # (matrix, dislikes)


class Aggregation(NamedTuple):
    """The rule that converts the weights of a node pair to an edge, a dislike or neither.

    A positive result is an edge, and a negative one is a dislike.

    Attributes
    ----------
    method : {"sum", "last", "mean", "max"}
    zero_is_dislike : bool
        Whether every result of 0 is a dislike, as in 0/1 feedback.
    cancellation_is_dislike : bool
        Whether non-zero weights that sum to 0 are a dislike, as a purchase and its return are.
    zero_magnitude : float
        The magnitude of a dislike whose result is 0: the smallest non-zero absolute weight.
    is_flattened_matrix : bool
        Whether the table lists every pair, so that a zero is the absence of an edge.
    """

    method: str = "sum"
    zero_is_dislike: bool = False
    cancellation_is_dislike: bool = False
    zero_magnitude: float = 1.0
    is_flattened_matrix: bool = False


class EdgeData(NamedTuple):
    """The edges of a `Graph`, without its ids. The fields are documented in `Graph`."""

    matrix: sparse.csr_array
    dislikes: sparse.csr_array | None = None
    events: Events | None = None
    aggregation: Aggregation = Aggregation()
    # For `reaggregate`: the rows of a small, bipartite table without times, if some are not edges.
    table_rows: Events | None = None

    def reaggregate(self, method: str, zero_is_dislike: bool) -> "EdgeData":
        """Return the edges of the same bipartite table under another rule.

        The edges are unchanged if the table's rows are unknown, or if the edges were modified.
        """
        rows = self.table_rows if self.events is None else self.events
        aggregation = self.aggregation._replace(method=method, zero_is_dislike=zero_is_dislike)
        if rows is None or rows.weights is None or aggregation == self.aggregation:
            return self
        arguments = rows[:2], rows.weights, self.matrix.shape
        original = EdgeData(*aggregate_weights(*arguments, self.aggregation))
        if (original.get_signed_matrix() != self.get_signed_matrix()).nnz:
            return self
        matrix, dislikes = aggregate_weights(*arguments, aggregation)
        return self._replace(matrix=matrix, dislikes=dislikes, aggregation=aggregation)

    def get_signed_matrix(self) -> sparse.csr_array:
        """Return the weights of the edges, and the negated magnitudes of the dislikes."""
        if self.dislikes is None:
            return self.matrix
        return sparse.csr_array(self.matrix - self.dislikes)

    def replace_dislikes(self, dislikes: sparse.csr_array) -> "EdgeData":
        """Return the edges with `dislikes`, or with None if that matrix is empty."""
        return self._replace(dislikes=_drop_if_empty(dislikes))

    def transpose(self) -> "EdgeData":
        """Return the edges with rows and columns swapped."""
        return self._replace(
            matrix=self.matrix.T.tocsr(),
            dislikes=None if self.dislikes is None else self.dislikes.T.tocsr(),
            events=None if self.events is None else self.events.transpose(),
            table_rows=None if self.table_rows is None else self.table_rows.transpose(),
        )

    def remap(
        self,
        row_mapping: np.ndarray | None,
        column_mapping: np.ndarray | None,
        shape: tuple[int, int],
    ) -> "EdgeData":
        """Return the edges with new endpoint indices. The arguments are as in `remap_entries`."""
        dislikes = self.dislikes
        if dislikes is not None:
            dislikes = _drop_if_empty(remap_entries(dislikes, row_mapping, column_mapping, shape))
        events, table_rows = (
            None if rows is None else rows.remap(row_mapping, column_mapping)
            for rows in (self.events, self.table_rows)
        )
        matrix = remap_entries(self.matrix, row_mapping, column_mapping, shape)
        return self._replace(matrix=matrix, dislikes=dislikes, events=events, table_rows=table_rows)

    def symmetrize(self) -> "EdgeData":
        """Return square edges in both directions. An edge takes precedence over a dislike."""
        dislikes = None if self.dislikes is None else symmetrize_matrix(self.dislikes)
        matrix = symmetrize_matrix(self.matrix)
        return self._replace(
            matrix=matrix,
            dislikes=_remove_liked_pairs(dislikes, matrix),
            events=None if self.events is None else self.events.symmetrize(),
            table_rows=None,
        )

    def select_events(self, key: np.ndarray) -> "EdgeData":
        """Return the aggregate of the events at `key`: a boolean mask, or increasing indices."""
        assert self.events is not None
        events = self.events.select(key)

        def aggregate_events(part: Events) -> SignedEdges:
            endpoints = (part.rows, part.columns)
            return aggregate_weights(endpoints, part.weights, self.matrix.shape, self.aggregation)

        if events.is_reversed is None:
            matrix, dislikes = aggregate_events(events)
            return self._replace(matrix=matrix, dislikes=dislikes, events=events)
        matrix, dislikes = merge_directions(
            aggregate_events(events.select(~events.is_reversed)),
            aggregate_events(events.select(events.is_reversed)),
        )
        return self._replace(matrix=matrix, dislikes=dislikes, events=events)


def aggregate_edges(
    endpoints: Endpoints,
    shape: tuple[int, int],
    options: EdgeOptions,
    locate_edge: EdgeLocator,
    *,
    weights: np.ndarray | None = None,
    weight_name: Hashable = None,
    times: np.ndarray | None = None,
) -> EdgeData:
    """Aggregate an edge list according to `options.duplicates`, `.bipartite` and `.undirected`.

    The two `endpoints` arrays, the signed `weights` and the Unix `times` have shape (n_edges,).
    `weights=None` means 1 for every edge. `weight_name` is the name of the weight column.
    """
    aggregation = Aggregation("sum" if options.duplicates == "auto" else options.duplicates)
    if weights is not None and len(weights):
        check_finite_weights(weights, locate_edge)
        aggregation = choose_aggregation(
            weights, shape, weight_name, options, lambda: count_unique_pairs(endpoints, shape[1])
        )

    events = table_rows = None
    rows, columns = (indices.astype(np.int32, copy=False) for indices in endpoints)
    if times is None:
        matrix, dislikes = aggregate_weights(endpoints, weights, shape, aggregation)
        is_ambiguous = options.bipartite and matrix.nnz < len(rows) <= _MAX_RETAINED_TABLE_ROWS
        if is_ambiguous and weights is not None:
            table_rows = Events(rows, columns, np.zeros(len(rows)), weights.copy())
    else:
        events = Events(rows, columns, times, weights).select(np.argsort(times, kind="stable"))
        matrix, dislikes = aggregate_weights(events[:2], events.weights, shape, aggregation)

    is_signed = accepts_dislikes(options, aggregation, weight_name)
    if weights is not None and dislikes is not None and not is_signed:
        raise make_negative_total_error(weights, -dislikes[endpoints], locate_edge)
    edges = EdgeData(matrix, dislikes, events, aggregation, table_rows)
    return edges.symmetrize() if options.undirected else edges


def accepts_dislikes(options: EdgeOptions, aggregation: Aggregation, weight_name: Hashable) -> bool:
    """Return whether a pair with a negative result is a dislike. Otherwise it is an error."""
    return bool(options.bipartite or aggregation.method == "last" or is_rating_name(weight_name))


def merge_directions(forward: SignedEdges, backward: SignedEdges) -> SignedEdges:
    """Return the larger weight of each pair. An edge takes precedence over a dislike."""
    (matrix, dislikes), (reversed_matrix, reversed_dislikes) = forward, backward
    matrix = matrix.maximum(reversed_matrix)
    if reversed_dislikes is not None:
        dislikes = reversed_dislikes.maximum(0 if dislikes is None else dislikes)
    return matrix, _remove_liked_pairs(dislikes, matrix)


def count_unique_pairs(endpoints: Endpoints, n_columns: int) -> int:
    """Return the number of distinct ordered pairs in `endpoints`."""
    return len(find_unique_keys(encode_pairs(*endpoints, n_columns, ordered=True)))


def is_rating_scale(weights: np.ndarray) -> bool:
    """Return whether the non-empty, positive `weights` are distributed like ratings.

    Ratings have few distinct values, and many are in the upper half of the range. Counts are
    concentrated at the low end.
    """
    minimum, maximum = float(weights.min()), float(weights.max())
    return bool(
        3.99 < maximum / minimum < MAX_RATING_LEVELS + 0.01
        and np.mean(weights >= 0.499 * minimum + 0.499 * maximum) > 1 / 3
        and len(np.unique(weights)) <= MAX_RATING_LEVELS
    )


def choose_aggregation(
    weights: np.ndarray,
    shape: tuple[int, int],
    weight_name: Hashable,
    options: EdgeOptions,
    count_pairs: Callable[[], int],
) -> Aggregation:
    """Infer the kind of the non-empty `weights` from their name, or else from their values.

    `count_pairs` returns the number of distinct pairs that have these weights.
    """
    bipartite = bool(options.bipartite)
    magnitudes = np.abs(weights[weights != 0])
    is_binary = bipartite and bool(weights.min() <= 0 and (magnitudes == 1).all())

    if is_rating_name(weight_name) or is_count_name(weight_name) or not bipartite:
        are_ratings = is_rating_name(weight_name)
    else:
        is_signed_scale = -weights.min() == weights.max() <= MAX_RATING_LEVELS / 2
        are_ratings = is_binary or (
            len(weights) >= _MIN_RATINGS
            and (is_signed_scale if weights.min() < 0 else is_rating_scale(magnitudes))
            and count_pairs() >= (1 - _MAX_DUPLICATE_RATING_FRACTION) * len(weights)
        )
    # In a flattened sparse matrix, which lists every pair, a zero is the absence of an edge.
    is_flattened_matrix = (
        min(shape) >= _MIN_FLATTENED_AXIS_LENGTH
        and 2 * len(magnitudes) < len(weights) == shape[0] * shape[1] == count_pairs()
    )

    default_method = "last" if are_ratings else "sum"
    return Aggregation(
        method=default_method if options.duplicates == "auto" else options.duplicates,
        zero_is_dislike=(are_ratings or is_binary) and not is_flattened_matrix,
        cancellation_is_dislike=bipartite,
        zero_magnitude=float(magnitudes.min()) if len(magnitudes) else 1.0,
        is_flattened_matrix=is_flattened_matrix,
    )


def aggregate_weights(
    endpoints: Endpoints,
    weights: np.ndarray | None,
    shape: tuple[int, int],
    aggregation: Aggregation,
) -> SignedEdges:
    """Return the matrix and the dislikes of an edge list that is in chronological order."""
    if weights is None:
        weights = np.ones(len(endpoints[0]))
    if aggregation.method == "sum":
        totals, is_cancelled = sum_signed_weights(endpoints, weights, shape)
    else:
        totals = _reduce_duplicates(endpoints, weights, shape, aggregation.method)
        is_cancelled = np.zeros(totals.nnz, dtype=bool)
    if totals.data.min(initial=1) > 0:
        return totals, None

    dislikes = -totals
    if aggregation.zero_is_dislike:
        dislikes.data[totals.data == 0] = aggregation.zero_magnitude
    elif aggregation.cancellation_is_dislike:
        dislikes.data[is_cancelled] = aggregation.zero_magnitude
    return _keep_positive_entries(totals), _drop_if_empty(_keep_positive_entries(dislikes))


def _reduce_duplicates(
    endpoints: Endpoints, weights: np.ndarray, shape: tuple[int, int], method: str
) -> sparse.csr_array:
    """Return each pair's "last", "mean" or "max" weight. Results of 0 are stored explicitly."""
    keys = encode_pairs(*endpoints, shape[1], ordered=True)
    order = np.argsort(keys, kind="stable")
    bounds = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    starts, last_edges = bounds[:-1], order[bounds[1:] - 1]
    if method == "last":
        values = weights[last_edges]
    elif method == "mean":
        values = np.add.reduceat(weights[order], starts) / np.diff(bounds)
    else:
        values = np.maximum.reduceat(weights[order], starts)
    rows, columns = endpoints
    return sparse.csr_array((values, (rows[last_edges], columns[last_edges])), shape=shape)


def _keep_positive_entries(matrix: sparse.csr_array) -> sparse.csr_array:
    positive = matrix.copy()
    positive.data[positive.data < 0] = 0
    positive.eliminate_zeros()
    return positive


def _remove_liked_pairs(
    dislikes: sparse.csr_array | None, matrix: sparse.csr_array
) -> sparse.csr_array | None:
    """Return `dislikes` without the pairs that are edges in `matrix`."""
    if dislikes is None:
        return None
    return _drop_if_empty(dislikes - dislikes.multiply(matrix > 0))


def _drop_if_empty(dislikes: sparse.csr_array) -> sparse.csr_array | None:
    return dislikes if dislikes.nnz else None
