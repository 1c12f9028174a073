"""The in-edges of a query to a directed ComE, whose rows hold only out-edges."""

import warnings

import numpy as np
from scipy import sparse

from skembed._graph.graph import Graph
from skembed._graph.ids import IdIndex
from skembed._utils.messages import ErrorMessage, Option


def warn_if_symmetrized(graph: Graph) -> None:
    """Warn if `graph` was read from edges as undirected, which has discarded their direction."""
    if graph.edge_columns is not None and not (graph.directed or graph.bipartite):
        message = ErrorMessage(
            "The model is directed, but the graph is undirected, so each of its edges counts in "
            "both directions. To keep their direction, read the edges with ",
            Option("directed", True),
            ", or pass a directed network.",
        )
        warnings.warn(message, stacklevel=4)


def find_in_edges(graph: Graph) -> sparse.csr_array | None:
    """Return the edges from the columns of `graph` to its rows, in its shape, or None if unknown.

    They are known if the rows were selected from a directed graph, or are the same nodes as the
    columns, in any order.
    """
    if graph._in_edges is not None:
        return graph._in_edges
    if not graph.bipartite:
        return sparse.csr_array(graph.matrix.T)
    if graph.shape[0] != graph.shape[1]:
        return None
    rows = IdIndex(graph.row_ids).find_indices(graph.column_ids)
    if rows.min(initial=0) < 0:
        return None
    return sparse.csr_array(graph.matrix[rows][:, np.argsort(rows)].T).sorted_indices()


def is_adjacency_matrix(
    matrix: sparse.csr_array, edge_sample: np.ndarray, fitted_degrees: np.ndarray
) -> bool:
    """Return whether row i of `matrix`, which has no ids, is the fitted node i.

    The shape does not tell: the test rows of a 2-fold split are square too. So the matrix must
    contain most of the fitted `edge_sample`, beyond what its density implies. In a complete graph,
    where that is impossible, it must have the `fitted_degrees`.
    """
    n_rows, n_columns = matrix.shape
    if n_rows != n_columns:
        return False
    density = matrix.nnz / max(n_rows * (n_rows - 1), 1)
    if np.mean(matrix[edge_sample[0], edge_sample[1]] > 0) > (1 + density) / 2:
        return True
    return np.array_equal(compute_total_degrees(matrix), fitted_degrees)


def compute_total_degrees(matrix: sparse.csr_array) -> np.ndarray:
    """Return the float64 sum of each node's weighted out-degree and in-degree."""
    ones, matrix = np.ones(matrix.shape[0]), matrix.astype(np.float64, copy=False)
    return matrix @ ones + ones @ matrix
