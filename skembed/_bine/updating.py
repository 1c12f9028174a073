"""Incremental updates of a fitted BiNE with new edges, rows and columns.

The rows of an update are folded in again. A column is folded in, and its transitions are rebuilt,
once a fixed fraction of its edges has changed. So the amortized cost is proportional to the size of
the update, apart from copying the model's arrays.
"""

from typing import NamedTuple

import numpy as np

from skembed._backend.primitives import Backend, map_arrays
from skembed._bine.edges import BipartiteEdges, Edges, Entries
from skembed._bine.fold_in import fold_in_nodes, impute_column_terms, project_columns, project_rows
from skembed._bine.history import History, make_indptr, pad_indptr, splice_rows
from skembed._bine.model import COLUMNS, ROWS, BiNEModel, FittedState
from skembed._bine.paths import build_tables, compute_mean_degree
from skembed._bine.popularity import (
    compute_column_terms,
    compute_device_popularity,
)
from skembed._bine.walk_loss import pad_rows
from skembed._graph.csr import CsrArrays

MAX_STALE_FRACTION = 0.02


class NodePredictions(NamedTuple):
    """The results of an `AttributeRegression` for some nodes."""

    nodes: np.ndarray  # (n_nodes,)
    values: np.ndarray  # (n_nodes, n_targets)


def update_model(
    backend: Backend,
    state: FittedState,
    column_degrees: np.ndarray,
    update: History,
    predictions: list[NodePredictions | None],
) -> tuple[FittedState, np.ndarray]:
    """Return the state and the column degrees after adding the entries of `update`.

    `update` has the shape of the new graph, in which new nodes follow the fitted ones. It has times
    if the model does. `predictions` is indexed by side, and replaces the nodes' previous ones.
    """
    n_old_rows, n_old_columns = state.model.history.shape
    model, row_embedding, column_embedding = _add_nodes(state, update.shape)
    is_changed_row, is_stale = np.diff(update.indptr) > 0, np.zeros(update.n_columns, dtype=bool)
    is_changed_row[n_old_rows:] = is_stale[n_old_columns:] = True
    for regression, changes, is_changed in zip(
        model.attribute_regressions, predictions, (is_changed_row, is_stale), strict=True
    ):
        if regression is not None and changes is not None:
            differs = (regression.predictions[changes.nodes] != changes.values).any(axis=1)
            differs &= changes.values.any(axis=1)
            regression.predictions[changes.nodes[differs]] = changes.values[differs]
            is_changed[changes.nodes[differs]] = True

    # 1. Merge the new entries into their rows.
    rows = np.flatnonzero(is_changed_row)
    previous, added = model.history.take_rows(rows), update.take_rows(rows)
    merged = model.weight_scale.set_confidences(_merge_entries(model, previous, added))
    model = model._replace(history=model.history.replace_rows(rows, merged))
    degree_changes = merged.count_column_edges() - previous.count_column_edges()
    column_degrees = pad_rows(column_degrees, update.n_columns) + degree_changes

    # 2. A new entry changes its column, and a fraction of each other edge of its row.
    changed_fractions = np.diff(added.indptr) / np.maximum(np.diff(merged.indptr), 1)
    np.add.at(model.column_staleness, merged.indices, changed_fractions[merged.get_row_indices()])
    np.add.at(model.column_staleness, added.indices, 1)
    is_stale |= model.column_staleness > MAX_STALE_FRACTION * column_degrees
    model.column_staleness[is_stale] = 0
    columns = np.flatnonzero(is_stale)

    # 3. Fold in the new rows, the stale columns, and then all changed rows. The row table keeps its
    # trained vectors, because the vectors of the unchanged rows are consistent with them.
    row_edges, (row_table, column_table) = Edges.from_history(backend, merged), model.tables
    is_new = previous.count_edges() == 0
    new_predictions = _get_predictions(model, ROWS, rows[is_new])
    new_edges = Edges.from_history(backend, merged.take_rows(np.flatnonzero(is_new)))
    new_factors = fold_in_nodes(backend, model, new_edges, ROWS, new_predictions)
    row_table[rows[is_new]] = backend.to_host(new_factors)[:-1]
    stale_entries = np.flatnonzero(is_stale.take(model.history.indices))
    is_neighbor = np.diff(stale_entries.searchsorted(model.history.indptr)) > 0
    neighbors = np.flatnonzero(is_neighbor)
    # In the subgraph of the stale columns' neighbors, only those columns have all their edges.
    entries = Entries.from_history(backend, model.history.take_rows(neighbors))
    subgraph = BipartiteEdges.from_entries(backend, entries, model.weight_scale)
    column_edges = _take_columns(backend, subgraph, is_stale, neighbors)
    column_predictions = _get_predictions(model, COLUMNS, columns)
    column_factors = fold_in_nodes(backend, model, column_edges, COLUMNS, column_predictions)
    column_table[columns] = backend.to_host(column_factors)[:-1]
    row_factors = fold_in_nodes(
        backend, model, row_edges, ROWS, _get_predictions(model, ROWS, rows)
    )
    row_embedding[rows] = project_rows(backend, model, row_factors, merged, row_edges)

    # 4. Update the column terms of all columns, and the transitions of the stale ones.
    ranker, row_degrees = model.ranker, np.diff(model.history.indptr)
    popularity = ranker.column_terms[:, 0].copy()
    is_counted = (degree_changes != 0) & ~is_stale
    counts = np.exp(popularity[is_counted]) + degree_changes[is_counted]
    popularity[is_counted] = np.log(np.maximum(counts, 1))
    popularity[columns] = compute_device_popularity(
        backend, column_edges.graph, row_degrees, model.low_degree_boost
    )
    model = _update_trend(model, previous.select_edges(), merged.select_edges())
    column_terms = compute_column_terms(popularity, model.trend)
    regression = model.attribute_regressions[COLUMNS]
    if regression is not None:
        column_terms = impute_column_terms(column_terms, column_degrees, regression.predictions)
    term_changes = column_terms - ranker.column_terms
    column_embedding[:, -2:] += term_changes @ model.projections[COLUMNS, -2:, -2:]
    column_embedding[columns] = project_columns(
        backend, model, column_factors, column_degrees[columns], column_terms[columns]
    )
    new_tables = build_tables(
        backend,
        subgraph,
        [is_stale & is_used for is_used in ranker.find_used_tables()],
        compute_mean_degree(column_degrees),
    )
    new_tables = map_arrays(backend.to_host, new_tables)
    tables = [
        _replace_table_rows(*pair, columns) for pair in zip(ranker.tables, new_tables, strict=True)
    ]
    model = model._replace(
        ranker=model.ranker._replace(column_terms=column_terms, tables=tuple(tables))
    )
    return FittedState(model, row_embedding, column_embedding), column_degrees


def _take_columns(
    backend: Backend, subgraph: BipartiteEdges, column_mask: np.ndarray, rows: np.ndarray
) -> Edges:
    """Return the edges of the columns in `column_mask`. Row i of `subgraph` becomes `rows[i]`."""
    columns = subgraph.sides[COLUMNS]
    _, indices, data = map_arrays(backend.to_host, columns.graph)
    entries = np.flatnonzero(column_mask.repeat(columns.degrees))
    indptr = make_indptr(columns.degrees[column_mask])
    graph = CsrArrays(
        indptr, rows[indices[entries]].astype(np.int32), data[entries] if len(data) else data
    )
    return Edges.from_graph(backend, backend.to_device(graph))


def _add_nodes(state: FittedState, shape: tuple[int, int]) -> FittedState:
    """Return `state` with nodes appended. The arrays that have one row per node are copies."""
    model, (n_rows, n_columns) = state.model, shape
    history, ranker, walk_loss = model.history, model.ranker, model.walk_loss
    if walk_loss is not None and shape != history.shape:
        walk_loss = walk_loss.add_nodes(shape)
    regressions = [
        regression and regression._replace(predictions=pad_rows(regression.predictions, n_nodes))
        for regression, n_nodes in zip(model.attribute_regressions, shape, strict=True)
    ]
    tables = [table._replace(indptr=pad_indptr(table.indptr, n_columns)) for table in ranker.tables]
    model = model._replace(
        history=history._replace(n_columns=n_columns, indptr=pad_indptr(history.indptr, n_rows)),
        walk_loss=walk_loss,
        tables=tuple(map(pad_rows, model.tables, (n_rows + 1, n_columns + 1))),
        attribute_regressions=tuple(regressions),
        ranker=ranker._replace(
            column_terms=pad_rows(ranker.column_terms, n_columns), tables=tuple(tables)
        ),
        column_staleness=pad_rows(model.column_staleness, n_columns),
    )
    return FittedState(
        model, pad_rows(state.row_embedding, n_rows), pad_rows(state.column_embedding, n_columns)
    )


def _merge_entries(model: BiNEModel, previous: History, added: History) -> History:
    """Return the union of two histories of equal shape, without valid confidence weights.

    The weights of a pair in both are aggregated as in the fit. The later weight always replaces the
    earlier one if it is 0, or if the earlier one is a dislike.
    """
    n_rows, n_columns = previous.shape
    keys = [part.get_row_indices() * n_columns + part.indices for part in (previous, added)]
    merged_keys = np.sort(np.concatenate(keys), kind="stable")  # Merges the two sorted runs.
    merged_keys = merged_keys[np.diff(merged_keys, prepend=-1) > 0]
    old_entries, new_entries = (merged_keys.searchsorted(part) for part in keys)

    def scatter_values(entries: np.ndarray, values: np.ndarray, fill_value: float) -> np.ndarray:
        scattered = np.full(len(merged_keys), fill_value, dtype=np.float64)
        scattered[entries] = values
        return scattered

    earlier = scatter_values(old_entries, previous.weights, np.nan)
    later = scatter_values(new_entries, added.weights, np.nan)
    times, counts = previous.times, previous.counts
    earlier_fractions = np.array(0.5)  # Without times, the numbers of events are unknown.
    if model.has_times:
        old_times = scatter_values(old_entries, previous.times, -np.inf)
        new_times = scatter_values(new_entries, added.times, -np.inf)
        earlier, later = np.where(new_times >= old_times, (earlier, later), (later, earlier))
        times = np.maximum(old_times, new_times)
        counts = scatter_values(old_entries, previous.counts, 0).astype(np.float32)
        counts[new_entries] += added.counts
        fractions = scatter_values(new_entries, added.counts, 0) / np.maximum(counts, 1)
        earlier_fractions = np.where(new_times >= old_times, 1 - fractions, fractions)
    aggregates = {
        "sum": earlier + later,
        "last": later,
        "mean": later + earlier_fractions * (earlier - later),
        "max": np.maximum(earlier, later),
    }[model.weight_scale.duplicates]
    weights = np.where((earlier > 0) & (later != 0), aggregates, later)
    weights = np.where(np.isnan(later), earlier, weights)
    indptr = make_indptr(np.bincount(merged_keys // n_columns, minlength=n_rows))
    indices = (merged_keys % n_columns).astype(np.int32)
    dtype = np.result_type(previous.weights, added.weights)
    return History(n_columns, indptr, indices, weights.astype(dtype), counts[:0], times, counts)


def _get_predictions(model: BiNEModel, side: int, nodes: np.ndarray) -> np.ndarray | None:
    regression = model.attribute_regressions[side]
    return None if regression is None else regression.predictions[nodes]


def _update_trend(model: BiNEModel, removed: History, added: History) -> BiNEModel:
    """Return `model` at the time of the latest edge, with `removed` replaced by `added`."""
    trend, repeats = model.trend, model.ranker.repeats
    if trend is None:
        return model
    latest_time = float(added.times.max(initial=trend.latest_time))
    removed_counts, added_counts = (
        trend.count_edges(edges.indices, edges.times, edges.n_columns, latest_time)
        for edges in (removed, added)
    )
    return model._replace(
        trend=trend.replace_edges(removed_counts, added_counts),
        ranker=model.ranker._replace(repeats=repeats and repeats._replace(latest_time=latest_time)),
    )


def _replace_table_rows(table: CsrArrays, new_table: CsrArrays, rows: np.ndarray) -> CsrArrays:
    """Return `table` with the sorted `rows` of `new_table`, which has no other entries."""
    new_indptr = np.append(new_table.indptr[rows], new_table.indptr[-1])
    indptr, arrays = splice_rows(table.indptr, table[1:], rows, new_indptr, new_table[1:])
    return CsrArrays(indptr, *arrays)
