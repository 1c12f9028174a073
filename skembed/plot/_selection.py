"""Selection of the nodes and edges to draw, and of the nodes to annotate with their ids."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Literal

import numpy as np
from scipy import sparse

from skembed._base import GraphEmbedding
from skembed._graph.graph import GraphLike, as_edges
from skembed._graph.ids import IdIndex, Ids, as_ids, reindex_columns
from skembed._utils.messages import ErrorMessage, Option
from skembed._utils.sklearn import Interval, StrOptions

ShowIds = bool | Literal["hubs"] | Iterable[Hashable]

MAX_ANNOTATIONS = 1000
MAX_ANNOTATION_LENGTH = 40
N_HUBS = 30
POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
SELECTION_CONSTRAINTS = {
    "show_ids": ["boolean", StrOptions({"hubs"}), "array-like", set],
    "max_nodes": [POSITIVE_INTEGER],
}


def find_annotated_nodes(show_ids: ShowIds, ids: Ids, n_nodes: int, max_nodes: int) -> np.ndarray:
    """Return the indices of the nodes that `show_ids` selects among `n_nodes` nodes.

    A collection of ids gives one index per id, which is -1 for an unknown id. `ids=None` means
    that the ids are the indices. True selects up to `max_nodes` nodes. False selects none, and so
    does "hubs", which the caller resolves.
    """
    if isinstance(show_ids, bool | np.bool_ | str):
        select_all = show_ids and show_ids != "hubs"
        indices = sample_nodes(n_nodes, max_nodes if select_all else 0)
    else:
        indices = IdIndex(np.arange(n_nodes) if ids is None else ids).find_indices(as_ids(show_ids))
    if len(indices) > MAX_ANNOTATIONS:
        raise ValueError(
            ErrorMessage(
                Option("show_ids"),
                f" must select at most {MAX_ANNOTATIONS:,} nodes, got {len(indices):,}.",
            )
        )
    return indices


def check_ids_found(show_ids: ShowIds, *indices_per_side: np.ndarray) -> None:
    """Raise `ValueError` if an id in `show_ids` is on no side of the graph.

    `indices_per_side` has the result of `find_annotated_nodes` for each side.
    """
    if isinstance(show_ids, bool | np.bool_ | str):
        return
    unknown_ids = as_ids(show_ids)[np.max(indices_per_side, axis=0) < 0].tolist()
    if unknown_ids:
        raise ValueError(
            ErrorMessage(
                Option("show_ids"),
                f" must contain only node ids of the graph, got {unknown_ids[0]!r}.",
            )
        )


def sample_nodes(n_nodes: int, n_samples: int, *priority_sets: np.ndarray) -> np.ndarray:
    """Return the sorted indices of a deterministic random sample of up to `n_samples` nodes.

    `priority_sets` are index arrays or boolean masks, in decreasing order of priority. Their
    members are sampled before all other nodes.
    """
    sort_keys = np.random.default_rng(0).random(n_nodes)
    for level, nodes in enumerate(reversed(priority_sets)):
        sort_keys[nodes] -= 2**level
    return np.sort(np.argsort(sort_keys)[:n_samples])


def format_node_ids(ids: Ids, node_indices: np.ndarray) -> list[str]:
    """Return the ids of the nodes `node_indices`, truncated to `MAX_ANNOTATION_LENGTH`."""
    selected_ids = node_indices if ids is None else ids[node_indices]
    return [truncate_text(str(node_id)) for node_id in selected_ids.tolist()]


def truncate_text(text: str) -> str:
    """Return `text`, ending with an ellipsis if it exceeds `MAX_ANNOTATION_LENGTH`."""
    return text if len(text) <= MAX_ANNOTATION_LENGTH else text[: MAX_ANNOTATION_LENGTH - 1] + "…"


def extract_subgraph(
    model: GraphEmbedding, graph: GraphLike, row_indices: np.ndarray, column_indices: np.ndarray
) -> sparse.coo_array:
    """Return the submatrix of `graph` with shape (len(row_indices), len(column_indices)).

    The indices refer to the fitted nodes of `model`. If both `graph` and `model` have ids, `graph`
    is first aligned with the fitted nodes by id.
    """
    matrix, row_ids, column_ids = as_edges(graph, bipartite=model._bipartite)
    matrix = reindex_columns(matrix, column_ids, model.column_ids_)
    if row_ids is not None and model.row_ids_ is not None:
        matrix = matrix[
            IdIndex(row_ids).require_indices(model.row_ids_, "Pass the training graph.")
        ]

    expected_shape = (len(model.embedding_), model.n_features_in_)
    if matrix.shape != expected_shape:
        raise ValueError(
            f"graph must have the shape of the training graph, {expected_shape}, "
            f"got {matrix.shape}."
        )
    return matrix[row_indices][:, column_indices].tocoo()
