"""Sparse matrices written by `scipy.sparse.save_npz`."""

import io

from scipy import sparse

from skembed._graph.graph import Graph
from skembed._io.edges.matrices import apply_matrix_options
from skembed._io.edges.options import ReadOptions


def read_graph(data: bytes, options: ReadOptions) -> Graph:
    """Read a matrix. The ids are its zero-based indices."""
    return apply_matrix_options(Graph(sparse.load_npz(io.BytesIO(data))), options)
