"""Construction of the result tables."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from skembed._cli.formats import Table
from skembed._come import ComE
from skembed._graph import Graph
from skembed._utils.resources import check_memory

if TYPE_CHECKING:
    import pandas

# The float64 result of `predict_proba`, its selected rows, and their float32 copy.
_BYTES_PER_PROBABILITY = 20.0


def build_vector_table(ids: np.ndarray, vectors: ArrayLike) -> Table:
    """Return the columns id, x0, x1, ... for `vectors` of shape (len(ids), n_dimensions)."""
    table = {"id": ids}
    for dimension, column in enumerate(np.asarray(vectors).T):
        table[f"x{dimension}"] = column
    return table


def build_community_table(
    model: ComE,
    graph: Graph,
    node_indices: np.ndarray,
    *,
    level: int | None,
    hops: int,
    all_probabilities: bool,
) -> Table:
    """Return the two most probable communities at `level` of the nodes `node_indices` of `graph`.

    `all_probabilities` adds the columns p0, p1, ..., one per label of that level. An
    unassigned node has community -1, and its other values are masked.
    """
    assignments = model.communities(graph, level, hops=hops).iloc[node_indices]
    table = {"id": graph.row_ids[node_indices]} | convert_frame(assignments)
    table["second_community"] = np.ma.masked_less(table["second_community"], 0)
    if not all_probabilities:
        return table

    n_communities = len(model.community_summary(0, level=level))
    n_probabilities = graph.shape[0] * n_communities
    check_memory(
        _BYTES_PER_PROBABILITY * n_probabilities,
        f"Writing {n_probabilities:,} probabilities",
        "Omit --all-probabilities.",
    )
    probabilities = model.predict_proba(graph, level=level, hops=hops)
    probabilities = probabilities[node_indices].astype(np.float32)
    is_unassigned = table["community"] < 0
    for label, column in enumerate(probabilities.T):
        table[f"p{label}"] = np.ma.array(column, mask=is_unassigned)
    return table


def build_hierarchy_table(
    model: ComE, graph: Graph | None = None, node_indices: np.ndarray | None = None, hops: int = 1
) -> Table:
    """Return the columns id, level_0, level_1, ... with each node's community at each level.

    The nodes are `node_indices` of `graph`, or the fitted nodes if both are None.
    """
    frames = [model.communities(graph, level, hops=hops) for level in range(len(model.hierarchy_))]
    table = {"id": np.asarray(model.row_ids_) if graph is None else graph.row_ids}
    for level, frame in enumerate(frames):
        table[f"level_{level}"] = frame["community"].to_numpy()
    if node_indices is None:
        return table
    return {name: column[node_indices] for name, column in table.items()}


def build_summary_table(
    model: ComE, level: int | None, by: "pandas.DataFrame | None" = None
) -> Table:
    """Return `model.community_summary()`, with its lists joined into comma-separated strings."""
    frame = model.community_summary(level=level, by=by).reset_index()
    for name in frame:
        if frame[name].dtype == object:
            frame[name] = [", ".join(map(str, items)) for items in frame[name]]
    table = convert_frame(frame[frame["size"] > 0])  # A warm start can leave labels unused.
    table["parent"] = np.ma.masked_less(table["parent"], 0)
    return table


def build_hierarchy_summary_table(model: ComE) -> Table:
    """Return the summaries of all levels, from coarse to fine, with the first column `level`."""
    tables = [build_summary_table(model, level) for level in range(len(model.hierarchy_))]
    row_counts = [len(table["community"]) for table in tables]
    combined_table = {"level": np.repeat(np.arange(len(tables)), row_counts)}
    for name, column in tables[0].items():
        concatenate = np.ma.concatenate if np.ma.isMaskedArray(column) else np.concatenate
        combined_table[name] = concatenate([table[name] for table in tables])
    return combined_table


def build_change_table(model: ComE) -> Table:
    """Return `model.community_changes_`, with a masked `related_community` where there is none."""
    table = convert_frame(model.community_changes_.reset_index())
    table["related_community"] = np.ma.masked_less(table["related_community"], 0)
    return table


def convert_frame(frame: "pandas.DataFrame") -> Table:
    """Return the columns of `frame`, with floats cast to float32 and non-finite values masked."""
    table = {}
    for name, series in frame.items():
        column = series.to_numpy()
        if column.dtype.kind == "f":
            column = np.ma.masked_invalid(column.astype(np.float32))
        table[name] = column
    return table
