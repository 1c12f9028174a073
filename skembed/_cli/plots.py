"""The `plot.png` output of the commands that fit or update a model."""

import warnings
from typing import BinaryIO

from skembed import plot
from skembed._bine import BiNE
from skembed._come import ComE
from skembed._graph.graph import Graph
from skembed._io.atomic import Writer
from skembed._utils.extras import import_extra
from skembed.plot._selection import ShowIds, check_ids_found, find_annotated_nodes

MAX_NODES_WITH_ALL_IDS = 100
MAX_NODES_WITH_EDGES = 1000
FIGURE_SIZE_INCHES = (9, 6.75)
FIGURE_DPI = 150


def make_plot_writer(model: ComE | BiNE, graph: Graph, ids: list[str] | None) -> Writer:
    """Validate the `ids` to annotate, and return a writer to call after `model` is fitted."""
    import_extra("matplotlib", "cli")
    n_nodes = sum(graph.shape) if graph.bipartite else graph.shape[0]
    drawn_graph = graph if n_nodes <= MAX_NODES_WITH_EDGES and graph.matrix.nnz else None

    show_ids: ShowIds
    if ids:
        show_ids = ids
        row_indices = find_annotated_nodes(ids, graph.row_ids, graph.shape[0], max_nodes=0)
        column_indices = find_annotated_nodes(ids, graph.column_ids, graph.shape[1], max_nodes=0)
        check_ids_found(ids, row_indices, column_indices)
    elif n_nodes <= MAX_NODES_WITH_ALL_IDS:
        show_ids = True
    else:
        show_ids = "hubs"

    def write_plot(stream: BinaryIO) -> None:
        # A figure that is created without pyplot needs no GUI back end.
        figure_class = import_extra("matplotlib.figure", "cli").Figure
        figure = figure_class(FIGURE_SIZE_INCHES, layout="constrained")
        ax = figure.subplots()
        if isinstance(model, ComE):
            plot.communities(model, drawn_graph, show_ids=show_ids, ax=ax)
        else:
            names = _format_legend_labels(graph)
            plot.bipartite(model, drawn_graph, show_ids=show_ids, names=names, ax=ax)

        # matplotlib warns once per missing glyph. Replace those warnings with a single one.
        with warnings.catch_warnings(record=True) as caught_warnings:
            figure.savefig(stream, format="png", dpi=FIGURE_DPI)
        if any("Glyph" in str(warning.message) for warning in caught_warnings):
            warnings.warn(
                "The plot font has no glyph for some characters of the ids.", stacklevel=1
            )

    return write_plot


def _format_legend_labels(graph: Graph) -> tuple[str, str]:
    """Return the name and node count of each side, using the file's column names if it has any."""
    row_name, column_name = (graph.edge_columns or (None, None))[:2]
    if not (isinstance(row_name, str) and isinstance(column_name, str)):
        row_name, column_name = "rows", "columns"
    n_rows, n_columns = graph.shape
    return f"{row_name} ({n_rows:,})", f"{column_name} ({n_columns:,})"
