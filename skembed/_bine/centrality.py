"""Node centrality in a bipartite graph, and the number of random walks that it determines."""

import numpy as np

from skembed._backend.primitives import Backend
from skembed._bine.edges import Edges
from skembed._bine.sparse_ops import multiply_vector, transpose_graph

MAX_ITERATIONS = 20
TOLERANCE = 1e-2  # Relative to the maximum column centrality.
PAGERANK_DAMPING = 0.85


def compute_centralities(
    backend: Backend, rows: Edges, columns: Edges, method: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unnormalized centralities of the rows and of the columns.

    Both follow the confidence weights of `rows`. `method` is "degree" (the weighted degree), "hits"
    or "pagerank". The last two use power iteration, in O(n_edges) time per iteration.
    """
    if len(rows.graph.data):
        transposed = transpose_graph(backend, rows.graph, len(columns.degrees))
        columns = Edges.from_graph(backend, transposed)
    strengths = np.maximum(rows.strengths, 1e-20), np.maximum(columns.strengths, 1e-20)
    if method == "degree":
        return strengths

    row_strengths, column_strengths = backend.to_device(strengths)
    column_scores, teleportation = column_strengths, 1 - PAGERANK_DAMPING
    for _ in range(MAX_ITERATIONS):
        previous_scores = column_scores
        if method == "hits":
            row_scores = multiply_vector(backend, rows.graph, column_scores / column_scores.max())
            column_scores = multiply_vector(backend, columns.graph, row_scores / row_scores.max())
        else:
            row_inflow = multiply_vector(backend, rows.graph, column_scores / column_strengths)
            row_scores = teleportation + PAGERANK_DAMPING * row_inflow
            column_inflow = multiply_vector(backend, columns.graph, row_scores / row_strengths)
            column_scores = teleportation + PAGERANK_DAMPING * column_inflow
        if abs(column_scores - previous_scores).max() < TOLERANCE * column_scores.max():
            break
    return backend.to_host(row_scores), backend.to_host(column_scores)


def count_walks(
    centrality: np.ndarray, has_edges: np.ndarray, min_walks: int, max_walks: int
) -> np.ndarray:
    """Return max(centrality × `max_walks`, `min_walks`) per node, and 0 for isolated nodes.

    `centrality` and the boolean `has_edges` have shape (n_nodes,), and at least one node has edges.
    The centrality is first min-max scaled to [0, 1].
    """
    minimum, maximum = centrality[has_edges].min(), centrality.max()
    # The lower bound on the range keeps rounding errors from being scaled up on a regular graph.
    scaled = (centrality - minimum) / max(maximum - minimum, 1e-4 * maximum)
    n_walks = np.maximum(np.ceil(scaled * max_walks), min_walks).astype(np.int64)
    return np.where(has_edges, n_walks, 0)
