"""Plot of the row and column embeddings of a fitted BiNE model."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skembed._bine import BiNE
from skembed._bine.model import get_latent_factors
from skembed._graph.graph import GraphLike
from skembed._graph.node_columns import NodeTable
from skembed._utils.sklearn import validate_params
from skembed.plot._coloring import check_color_by, draw_color_key
from skembed.plot._drawing import (
    configure_axes,
    draw_annotations,
    draw_edges,
    draw_nodes,
    get_or_create_axes,
)
from skembed.plot._layout import N_LANDMARKS, compute_landmark_layout, pad_to_two_columns
from skembed.plot._selection import (
    N_HUBS,
    SELECTION_CONSTRAINTS,
    ShowIds,
    check_ids_found,
    extract_subgraph,
    find_annotated_nodes,
    format_node_ids,
    sample_nodes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

_HUB_GRID_SIZE = 8  # Grid cells per axis. At most one hub is annotated in each cell.


@validate_params({**SELECTION_CONSTRAINTS, "model": [BiNE]}, prefer_skip_nested_validation=True)
def bipartite(
    model: BiNE,
    graph: GraphLike | None = None,
    *,
    show_ids: ShowIds = "hubs",
    names: tuple[str, str] = ("rows", "columns"),
    color_by: NodeTable | None = None,
    max_nodes: int = 100_000,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the rows and columns of a fitted BiNE model in a shared two-dimensional layout.

    The columns with the highest degree are embedded with t-SNE and serve as landmarks. The position
    of every other node is interpolated from its most similar landmarks. The marker area of a column
    increases with its degree.

    Parameters
    ----------
    model : BiNE
        A fitted estimator.
    graph : matrix, Graph or networkx graph, optional
        The training graph. If given, its edges are drawn.
    show_ids : "hubs", bool or list of ids, default="hubs"
        The nodes to annotate with their ids. "hubs" selects the highest-degree column in each
        region of the plot, True all nodes (at most 1,000 per side), and False none. A list may
        contain both row ids and column ids.
    names : pair of str, default=("rows", "columns")
        The legend labels of the two sides.
    color_by : Series, dict, one-column DataFrame or array, optional
        A value per column that sets its color. An array must be in column order; the other types
        are matched by id, and may omit columns. The rows are then gray.
    max_nodes : int, default=100_000
        The maximum number of nodes to draw per side. A larger side is subsampled with a fixed seed.
    ax : matplotlib Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib Axes
        The Axes that contains the plot.

    Examples
    --------
    >>> from skembed import BiNE, datasets, plot
    >>> X = datasets.make_bipartite_communities(300, 200, 4, random_state=0)[0]
    >>> ax = plot.bipartite(BiNE(random_state=0).fit(X), names=("users", "films"))
    >>> [len(side.get_offsets()) for side in ax.collections]
    [300, 200]
    """
    check_is_fitted(model)
    n_rows = len(model.embedding_)
    n_columns = len(model.column_degrees_)
    color_column = check_color_by(color_by, model.column_ids_, n_columns)

    annotated_rows = find_annotated_nodes(show_ids, model.row_ids_, n_rows, max_nodes)
    annotated_columns = find_annotated_nodes(show_ids, model.column_ids_, n_columns, max_nodes)
    check_ids_found(show_ids, annotated_rows, annotated_columns)
    annotated_rows = annotated_rows[annotated_rows >= 0]
    annotated_columns = annotated_columns[annotated_columns >= 0]

    landmark_columns = np.argsort(-model.column_degrees_, kind="stable")[:N_LANDMARKS]
    row_indices = sample_nodes(n_rows, max(max_nodes, len(annotated_rows)), annotated_rows)
    column_indices = sample_nodes(
        n_columns, max(max_nodes, len(annotated_columns)), annotated_columns, landmark_columns
    )
    column_degrees = model.column_degrees_[column_indices]

    row_factors = get_latent_factors(model.embedding_[row_indices], model._model.has_times)
    column_factors = get_latent_factors(
        model.column_embedding_[column_indices], model._model.has_times
    )
    if row_factors.shape[1] <= 2:
        positions = pad_to_two_columns(np.vstack([row_factors, column_factors]))
        caption = ""
    else:
        positions = compute_landmark_layout(row_factors, column_factors, column_degrees)
        caption = "Nodes are near similar high-degree columns; distances are not to scale."
    row_positions, column_positions = np.split(positions, [len(row_indices)])
    if isinstance(show_ids, str):
        annotated_columns = column_indices[select_local_hubs(column_positions, column_degrees)]

    ax = get_or_create_axes(ax)
    if graph is not None:
        edges = extract_subgraph(model, graph, row_indices, column_indices)
        draw_edges(ax, edges, row_positions, column_positions)
    row_markers, column_markers = _draw_sides(
        ax, row_positions, column_positions, column_degrees, names, is_gray=color_by is not None
    )
    if color_column is not None:
        sides_legend = ax.get_legend()
        if color_column.categories is not None and sides_legend is not None:
            # Otherwise the legend of the categories would replace it.
            ax.add_artist(sides_legend).set_clip_on(False)
        column_markers.set_facecolor(draw_color_key(ax, color_column)[column_indices])
        column_markers.set_zorder(row_markers.get_zorder() + 1)
    configure_axes(ax, caption)

    row_anchors = row_positions[np.searchsorted(row_indices, annotated_rows)]
    column_anchors = column_positions[np.searchsorted(column_indices, annotated_columns)]
    row_texts = format_node_ids(model.row_ids_, annotated_rows)
    column_texts = format_node_ids(model.column_ids_, annotated_columns)
    draw_annotations(ax, np.vstack([row_anchors, column_anchors]), row_texts + column_texts)
    return ax


def select_local_hubs(positions: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Return the index of the highest-degree node in each grid cell, by decreasing degree.

    `positions` has shape (n_nodes, 2) and `degrees` shape (n_nodes,). At most `N_HUBS` indices are
    returned.
    """
    unit_positions = (positions - positions.min(axis=0)) / (np.ptp(positions) + 1e-9)
    cell_indices = np.floor(unit_positions * _HUB_GRID_SIZE) @ (1, _HUB_GRID_SIZE)
    degree_order = np.argsort(-degrees, kind="stable")
    _, first_occurrences = np.unique(cell_indices[degree_order], return_index=True)
    return degree_order[np.sort(first_occurrences)[:N_HUBS]]


def _draw_sides(
    ax: "Axes",
    row_positions: np.ndarray,
    column_positions: np.ndarray,
    column_degrees: np.ndarray,
    legend_labels: tuple[str, str],
    *,
    is_gray: bool,
) -> tuple["PathCollection", "PathCollection"]:
    """Draw rows as circles and columns as squares scaled by `column_degrees`, and add a legend.

    Returns the markers of the rows and of the columns.
    """
    row_color, column_color = ("0.85", "0.4") if is_gray else ("tab:blue", "tab:orange")
    n_rows, n_columns = len(row_positions), len(column_positions)
    size_scales = np.sqrt(column_degrees / column_degrees.mean() + 0.1)
    row_markers = draw_nodes(ax, row_positions, n_rows + n_columns, color=row_color)
    column_markers = draw_nodes(
        ax, column_positions, n_rows + n_columns, size_scales, color=column_color, marker="s"
    )
    smaller_side_markers = column_markers if n_rows > n_columns else row_markers
    smaller_side_markers.set_zorder(3)

    # The location is fixed because loc="best" takes seconds with many markers.
    legend = ax.legend(
        [row_markers, column_markers],
        legend_labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
    )
    for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True):
        handle.set(sizes=[30], alpha=1)  # type: ignore[union-attr]
        text.set(parse_math=False, usetex=False)
    return row_markers, column_markers
