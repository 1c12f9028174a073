"""MATLAB files before version 7.3."""

import io

import scipy.io

from skembed._graph.column_names import format_names
from skembed._graph.graph import Graph
from skembed._io.edges.matrices import apply_matrix_options
from skembed._io.edges.options import ReadOptions


def read_graph(data: bytes, options: ReadOptions) -> Graph:
    """Read the variable "network", as in DeepWalk's data sets, or else the only variable."""
    names = [name for name, _, _ in scipy.io.whosmat(io.BytesIO(data))]
    if "network" not in names and len(names) != 1:
        raise ValueError(
            f"Expected a variable named 'network' or a single variable, got {format_names(names)}."
        )
    name = "network" if "network" in names else names[0]
    variables = scipy.io.loadmat(io.BytesIO(data), variable_names=[name], spmatrix=False)
    return apply_matrix_options(Graph(variables[name]), options)
