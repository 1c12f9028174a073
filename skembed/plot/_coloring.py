"""Marker colors and color keys for the parameter `color_by`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from skembed._graph.ids import Ids
from skembed._graph.node_columns import NodeColumn, NodeTable, align_node_columns
from skembed._utils.extras import import_extra
from skembed.plot._drawing import make_community_colors
from skembed.plot._selection import truncate_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_COLORED_CATEGORIES = 9
SEQUENTIAL_COLORS = ("#9dbbdd", "#f2b65c", "#d6452f", "#67001f")
MISSING_COLOR = "#dcdcdc"


def check_color_by(color_by: NodeTable | None, ids: Ids, n_nodes: int) -> NodeColumn | None:
    """Return the only column of `color_by`, in the order of `ids`."""
    if color_by is None:
        return None
    columns = align_node_columns(color_by, ids, n_nodes, "color_by")
    if len(columns) != 1:
        names = [column.name for column in columns]
        raise ValueError(f"color_by must have one column of values, got {names!r:.200}.")
    return columns[0]


def compute_color_range(column: NodeColumn) -> tuple[float, float]:
    """Return the limits of the color scale of a numeric `column`, excluding 1% at each end."""
    values = column.values[column.is_present]
    if not len(values):
        return 0.0, 1.0
    lower, upper = np.quantile(values, [0.01, 0.99], method="nearest")
    return (lower, upper) if lower < upper else (values.min(), values.max())


def draw_color_key(ax: "Axes", column: NodeColumn) -> np.ndarray:
    """Add a colorbar or a legend beside `ax`, and return RGB colors of shape (n_nodes, 3)."""
    colors = import_extra("matplotlib.colors", "plot")
    title = truncate_text(str(column.name))
    text_style: dict[str, Any] = {"parse_math": False, "usetex": False}
    if column.categories is None:
        colormap = colors.LinearSegmentedColormap.from_list(
            "sequential", SEQUENTIAL_COLORS, bad=MISSING_COLOR
        )
        norm = colors.Normalize(*compute_color_range(column))
        mappable = import_extra("matplotlib.cm", "plot").ScalarMappable(norm, colormap)
        ax.figure.colorbar(mappable, ax=ax, shrink=0.6).set_label(title, **text_style)
        return mappable.to_rgba(column.values)[:, :3]

    # The last two colors are those of the infrequent categories, and of missing values.
    palette = np.vstack(
        [make_community_colors(MAX_COLORED_CATEGORIES), colors.to_rgb(MISSING_COLOR)]
    )
    codes = np.minimum(column.values, MAX_COLORED_CATEGORIES)
    names = dict(enumerate(map(str, column.categories[:MAX_COLORED_CATEGORIES])))
    names |= {MAX_COLORED_CATEGORIES: "other", -1: "missing"}
    used_codes = [code for code in names if (codes == code).any()]
    make_patch = import_extra("matplotlib.patches", "plot").Patch
    legend = ax.legend(
        [make_patch(color=palette[code]) for code in used_codes],
        [truncate_text(names[code]) for code in used_codes],
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize="small",
    )
    for text in [legend.get_title(), *legend.get_texts()]:
        text.set(**text_style)
    return palette[codes]
