"""Construction of a graph on the workers: its edges are shuffled to row blocks and aggregated.

The result depends on neither the partitions nor the blocks, because each block sorts its edges.
"""

from itertools import pairwise
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Future
from scipy import sparse

from skembed._graph.aggregation import (
    Aggregation,
    EdgeData,
    SignedEdges,
    accepts_dislikes,
    aggregate_weights,
    choose_aggregation,
    count_unique_pairs,
    merge_directions,
)
from skembed._graph.building import make_negative_total_error
from skembed._graph.columns import EdgeOptions
from skembed._graph.csr import is_weighted
from skembed._graph.events import Events
from skembed._graph.graph import Graph
from skembed.dask._edge_table import (
    EdgeTable,
    EncodedTable,
    Schema,
    encode_edge_table,
    format_edge_location,
    open_edge_table,
)
from skembed.dask._task_scope import TaskScope

_MAX_ENTRIES_PER_BLOCK = 2**20
_SAMPLES_PER_BLOCK = 100  # The number of entries from which the bounds of a block are estimated.


class RemoteGraph(NamedTuple):
    """The futures of a `Graph` whose ids are its indices, and of its ids as Arrow arrays."""

    graph: Future
    row_ids: Future
    column_ids: Future


class _InvalidEdge(NamedTuple):
    """The first edge of a block whose pair has a negative total."""

    table_row: int
    error: ValueError


def build_graph(scope: TaskScope, table: EdgeTable, options: EdgeOptions) -> RemoteGraph:
    """Build the graph that `Graph.from_edges` builds from `table`, with its ids sorted.

    Unless the graph is bipartite, times only order the duplicates, and `events` is left empty.
    """
    encoded = encode_edge_table(scope, open_edge_table(table), options)
    schema, shape = encoded.schema, encoded.shape
    bounds = _choose_block_bounds(scope, encoded, options)
    blocks = _shuffle_entries(scope, encoded, bounds, options)

    aggregation = Aggregation("sum" if options.duplicates == "auto" else options.duplicates)
    if schema.columns.weight is not None and encoded.n_edges:
        # The kind of weight depends on the distribution of the whole column.
        weights = [scope.submit(_get_weights, partition) for partition in encoded.partitions]
        pair_counts = [scope.submit(_count_pairs, block, shape[1]) for block in blocks]
        arguments = weights, pair_counts, shape, schema, options
        aggregation = scope.submit(_choose_aggregation, *arguments).result()
        scope.release(weights)
    events = None
    if schema.time_column is not None:
        events = scope.submit(_collect_events, encoded.partitions if options.bipartite else [])
    scope.release(encoded.partitions)

    ids = encoded.row_ids, encoded.column_ids
    row_blocks = [
        scope.submit(_aggregate_block, block, rows, *ids, schema, options, aggregation)
        for block, rows in zip(blocks, pairwise(bounds), strict=True)
    ]
    scope.release(blocks)
    graph = scope.submit(_stack_blocks, row_blocks, events, schema, options, aggregation)
    scope.release(row_blocks if events is None else [*row_blocks, events])
    return RemoteGraph(graph, *ids)


def _choose_block_bounds(scope: TaskScope, table: EncodedTable, options: EdgeOptions) -> list[int]:
    """Return the first row of each block, followed by n_rows. Blocks have similar entry counts."""
    n_entries = table.n_edges * (2 if options.undirected else 1)
    n_blocks = max(len(table.partitions), -(-n_entries // _MAX_ENTRIES_PER_BLOCK))
    stride = max(table.n_edges // (n_blocks * _SAMPLES_PER_BLOCK), 1)
    names = ["row", "column"] if options.undirected else ["row"]
    samples = [scope.submit(_sample_rows, part, names, stride) for part in table.partitions]
    cuts = scope.submit(_compute_quantiles, samples, n_blocks).result()
    return [0, *(cut for cut in cuts if cut > 0), table.shape[0]]


def _sample_rows(partition: pd.DataFrame, names: list[str], stride: int) -> np.ndarray:
    return partition.iloc[::stride][names].to_numpy().flatten()


def _compute_quantiles(samples: list[np.ndarray], n_blocks: int) -> list[int]:
    rows = np.sort(np.concatenate(samples))
    step = len(rows) // n_blocks + 1
    return np.unique(rows[step::step]).tolist()


def _shuffle_entries(
    scope: TaskScope, table: EncodedTable, bounds: list[int], options: EdgeOptions
) -> list[Future]:
    """Return one DataFrame per block, with the results of `_list_entries` for its rows."""
    partitions = [
        scope.submit(_list_entries, partition, options.undirected) for partition in table.partitions
    ]
    meta = scope.submit(pd.DataFrame.head, partitions[0], 0).result()
    entries = dd.from_delayed(partitions, meta=meta, verify_meta=False)
    blocks = scope.compute_partitions(entries.set_index("row", divisions=bounds))
    scope.release(partitions)
    return blocks


def _list_entries(partition: pd.DataFrame, undirected: bool) -> pd.DataFrame:
    """Return the edges and, if `undirected`, their reverses, marked in the column `is_reversed`."""
    entries = partition.assign(is_reversed=False)
    if not undirected:
        return entries
    reverses = partition.assign(row=partition["column"], column=partition["row"], is_reversed=True)
    return pd.concat([entries, reverses], ignore_index=True)


def _get_weights(partition: pd.DataFrame) -> np.ndarray:
    return partition["weight"].to_numpy()


def _count_pairs(block: pd.DataFrame, n_columns: int) -> int:
    edges = block[~block["is_reversed"].to_numpy()]
    return count_unique_pairs((edges.index.to_numpy(), edges["column"].to_numpy()), n_columns)


def _choose_aggregation(
    weights: list[np.ndarray],
    pair_counts: list[int],
    shape: tuple[int, int],
    schema: Schema,
    options: EdgeOptions,
) -> Aggregation:
    return choose_aggregation(
        np.concatenate(weights), shape, schema.columns.weight, options, lambda: sum(pair_counts)
    )


def _collect_events(partitions: list[pd.DataFrame]) -> Events:
    """Return the events of the encoded `partitions`, in stable time order."""
    if not partitions:
        return Events(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))

    def concatenate_column(name: str) -> np.ndarray:
        return np.concatenate([partition[name].to_numpy() for partition in partitions])

    order = np.argsort(concatenate_column("time"), kind="stable")
    rows, columns, times = (concatenate_column(name)[order] for name in ("row", "column", "time"))
    weights = concatenate_column("weight")[order] if "weight" in partitions[0] else None
    return Events(rows, columns, times, weights)


def _aggregate_block(
    block: pd.DataFrame,
    row_bounds: tuple[int, int],
    row_ids: pa.Array,
    column_ids: pa.Array,
    schema: Schema,
    options: EdgeOptions,
    aggregation: Aggregation,
) -> SignedEdges | _InvalidEdge:
    """Return the rows from `row_bounds[0]` to `row_bounds[1]` of the matrix and of the dislikes."""
    pa.default_memory_pool().release_unused()  # Arrow retains the freed buffers of the shuffle.
    start, stop = row_bounds
    shape = stop - start, len(column_ids)
    # With sorted columns, both directions of a pair sum their weights in the same order.
    sort_keys = [name for name in ("table_row", "time", "column") if name in block]
    if "weight" in block:
        block = block.iloc[np.lexsort([block[name].to_numpy() for name in sort_keys])]
    is_reversed = block["is_reversed"].to_numpy()

    def get_endpoints(edges: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return edges.index.to_numpy(np.int32) - np.int32(start), edges["column"].to_numpy()

    def aggregate_direction(edges: pd.DataFrame) -> SignedEdges:
        weights = edges["weight"].to_numpy() if "weight" in edges else None
        return aggregate_weights(get_endpoints(edges), weights, shape, aggregation)

    edges = block[~is_reversed]
    _, dislikes = forward = aggregate_direction(edges)
    if dislikes is not None and not accepts_dislikes(options, aggregation, schema.columns.weight):
        edges = edges.assign(total=-dislikes[get_endpoints(edges)])
        edge = edges[(edges["weight"] < 0) & (edges["total"] < 0)].nsmallest(1, "table_row")
        table_row, row, column = edge["table_row"].item(), edge.index.item(), edge["column"].item()
        location = format_edge_location(table_row, row_ids[row].as_py(), column_ids[column].as_py())
        weights, totals = edge["weight"].to_numpy(), edge["total"].to_numpy()
        return _InvalidEdge(
            table_row, make_negative_total_error(weights, totals, lambda _: location)
        )
    if options.undirected:
        return merge_directions(forward, aggregate_direction(block[is_reversed]))
    return forward


def _stack_blocks(
    row_blocks: list[SignedEdges],
    events: Events | None,
    schema: Schema,
    options: EdgeOptions,
    aggregation: Aggregation,
) -> Graph:
    """Return the graph of the results of `_aggregate_block`, or raise the first invalid edge."""
    invalid_edges = [block for block in row_blocks if isinstance(block, _InvalidEdge)]
    if invalid_edges:
        raise min(invalid_edges, key=lambda edge: edge.table_row).error
    matrix = sparse.vstack([block for block, _ in row_blocks], format="csr")
    if not is_weighted(matrix):  # The coordinator then stores one weight instead of one per edge.
        matrix.data = np.broadcast_to(matrix.data[:1].copy(), matrix.nnz)
    dislikes = sparse.vstack(
        [sparse.csr_array(block.shape) if part is None else part for block, part in row_blocks],
        format="csr",
    )
    edges = EdgeData(matrix, None, events, aggregation).replace_dislikes(dislikes)
    row_indices, column_indices = map(np.arange, matrix.shape)
    return Graph._from_edge_data(
        edges, row_indices, column_indices, schema.columns, schema.time_column, options=options
    )
