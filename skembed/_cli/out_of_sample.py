"""Selection of the nodes that `skembed apply` embeds, and registration of their output files."""

from functools import partial

import numpy as np

from skembed._bine import BiNE
from skembed._cli.messages import format_count
from skembed._cli.outputs import OutputPlan
from skembed._cli.tables import build_hierarchy_table
from skembed._come import ComE
from skembed._graph import Graph
from skembed._graph.ids import IdIndex, Ids, convert_id_types


def plan_come_inference(
    outputs: OutputPlan, model: ComE, graph: Graph, *, all_nodes: bool, hops: int
) -> None:
    """Register the vectors and communities of the out-of-sample nodes of `graph`.

    Fitted nodes are included if `all_nodes` is True or if `graph` has no out-of-sample node.
    `model` must be fitted and have ids.
    """
    is_new = ~_find_fitted_nodes(graph.row_ids, model.column_ids_)
    if not is_new.any():
        print("The file has no new nodes, so all of its nodes are embedded from its edges")
        all_nodes = True
    node_indices = np.arange(graph.shape[0]) if all_nodes else np.flatnonzero(is_new)
    print(f"Embedding {format_count(len(node_indices), 'node' if all_nodes else 'new node')}")
    _print_reachability(model, graph, ~is_new, hops)

    node_ids = graph.row_ids[node_indices]
    outputs.check_ids(node_ids)
    outputs.add_vectors(
        "vectors",
        node_ids,
        model.embedding_.shape[1],
        lambda: model.vectors(graph, hops=hops).iloc[node_indices],
    )
    outputs.add_communities(model, graph, node_indices, hops)
    outputs.add_table("hierarchy", partial(build_hierarchy_table, model, graph, node_indices, hops))


def _print_reachability(model: ComE, graph: Graph, is_fitted: np.ndarray, hops: int) -> None:
    """Print the number of new nodes at each distance from 2 to `hops`, and beyond `hops`.

    Distances come from a breadth-first search from the nodes in the mask `is_fitted`, of shape
    (n_nodes,).
    """
    is_reached, matrix = is_fitted, graph.matrix
    if graph.directed:
        matrix = matrix.maximum(matrix.T)
    for distance in range(1, hops + 1):
        is_frontier = ~is_reached & (matrix @ is_reached > 0)
        if distance > 1 and is_frontier.any():
            nodes = format_count(is_frontier.sum(), "node")
            print(f"Reached {nodes} through other new nodes, at {distance} hops")
        is_reached = is_reached | is_frontier

    if not is_reached.all():
        nodes = format_count((~is_reached).sum(), "node")
        if model.attribute_weight_:
            fallback = "embedded from attributes only"
        else:
            fallback = "assigned the neutral vector"
        print(f"More than --hops {hops} from any fitted node: {nodes}, {fallback}")


def plan_bine_inference(
    outputs: OutputPlan, model: BiNE, graph: Graph, *, embed_columns: bool
) -> None:
    """Register the vectors and recommendations of the rows of `graph`, or its columns' vectors.

    `model` must be fitted and have ids.
    """
    if embed_columns:
        side, transform, graph = "column", model.transform_columns, graph.T
        fitted_ids, neighbor_ids = model.column_ids_, model.row_ids_
    else:
        side, transform = "row", model.transform
        fitted_ids, neighbor_ids = model.row_ids_, model.column_ids_

    if graph.attributes is not None:
        # An attribute table may list every node, but only the new ones are embedded from it alone.
        graph = graph[(_count_entries(graph) > 0) | ~_find_fitted_nodes(graph.row_ids, fitted_ids)]
    is_fitted = _find_fitted_nodes(graph.row_ids, fitted_ids)
    is_fitted_neighbor = _find_fitted_nodes(graph.column_ids, neighbor_ids)
    # If no id matches at all, the file is probably the wrong one, and `reindex` raises an error.
    is_plausible = is_fitted.any() or graph.attributes is not None
    aligned_graph = graph[:, is_fitted_neighbor] if is_plausible else graph
    aligned_graph = aligned_graph.reindex(column_ids=neighbor_ids)

    n_entries = _count_entries(aligned_graph)
    n_dropped_edges = int(_count_entries(graph).sum() - n_entries.sum())
    n_new_nodes = np.count_nonzero(~is_fitted)
    print(f"Embedding {format_count(graph.shape[0], side)} ({n_new_nodes:,} new)")
    print(f"Ignored {format_count(n_dropped_edges, 'edge')} to nodes that are not in the model")
    if not n_entries.all():
        nodes = format_count(int(np.count_nonzero(n_entries == 0)), side)
        if graph.attributes is None:
            print(f"Assigned the neutral vector to {nodes} without an edge to a fitted node")
        else:
            print(f"Only attributes are known for {nodes} without an edge to a fitted node")

    outputs.check_ids(graph.row_ids, aligned_graph.column_ids)
    outputs.add_vectors(
        f"{side}-vectors",
        graph.row_ids,
        model.embedding_.shape[1],
        lambda: transform(aligned_graph),
    )
    if not embed_columns:
        outputs.add_recommendations(model, aligned_graph, X=aligned_graph)


def plan_listed_recommendations(outputs: OutputPlan, model: BiNE, row_ids: np.ndarray) -> None:
    """Register the recommendations for `row_ids`, from the fitted edges of a model with ids."""
    row_ids = convert_id_types(row_ids, np.asarray(model.row_ids_))
    unknown_ids = row_ids[~_find_fitted_nodes(row_ids, model.row_ids_)].tolist()
    if unknown_ids:
        print(
            f"Recommending the most popular columns to {format_count(len(unknown_ids), 'row')} "
            f"that the model does not have, such as {unknown_ids[0]!r}"
        )
    outputs.check_ids(row_ids, np.asarray(model.column_ids_))
    outputs.add_recommendations(model, rows=row_ids, handle_unknown="popular")


def _find_fitted_nodes(ids: np.ndarray, fitted_ids: Ids) -> np.ndarray:
    """Return a mask of the `ids` that are in `fitted_ids`, which must not be None."""
    return IdIndex.get_cached(np.asarray(fitted_ids)).find_indices(ids) >= 0


def _count_entries(graph: Graph) -> np.ndarray:
    """Return the number of edges and dislikes of each row."""
    entries = graph.matrix if graph.dislikes is None else graph.matrix + graph.dislikes
    return np.diff(entries.indptr)
