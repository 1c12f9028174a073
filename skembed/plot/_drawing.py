"""Drawing primitives: markers, edges, ellipses and annotations."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skembed._utils.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

_POINTS_PER_INCH = 72
_MAX_VECTOR_ELEMENTS = 5000  # A larger collection is rasterized in vector output formats.
_UNASSIGNED_COLOR = (0.6, 0.6, 0.6)
_TAB10_GRAY_INDEX = 7

# Annotation geometry, in typographic points.
_FONT_SIZE = 7
_ANCHOR_HALF_SIZE = 3.0
_ANNOTATION_GAPS = (3, 11, 19, 29)
_ANNOTATION_DIRECTIONS = np.array(
    [(0, 1), (1, 0), (-1, 0), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
)


def get_or_create_axes(ax: "Axes | None") -> "Axes":
    """Return `ax`, or the Axes of a new pyplot figure if `ax` is None."""
    if ax is not None:
        return ax
    _, new_ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
    return new_ax


def make_community_colors(n_communities: int) -> np.ndarray:
    """Return RGB colors of shape (n_communities + 1, 3). The last row, for label -1, is gray."""
    colormaps = import_extra("matplotlib", "plot").colormaps
    palette = [*colormaps["tab10"].colors, *colormaps["tab20b"].colors[1::2]]
    del palette[_TAB10_GRAY_INDEX]
    return np.vstack([np.resize(palette, (n_communities, 3)), _UNASSIGNED_COLOR])


def configure_axes(ax: "Axes", caption: str) -> None:
    """Set an equal aspect ratio, and replace the ticks with `caption`.

    An empty `caption` means that the coordinates are embedding dimensions, which keep their ticks.
    """
    if caption:
        ax.set(xticks=[], yticks=[])
        ax.set_xlabel(caption, size="small")
    else:
        ax.set(xlabel="dimension 0", ylabel="dimension 1")
    ax.margins(0.05)
    ax.set_aspect("equal", adjustable="datalim")


def draw_nodes(
    ax: "Axes",
    positions: np.ndarray,
    n_total_nodes: int,
    size_scales: np.ndarray | float = 1,
    **scatter_kwargs: Any,
) -> "PathCollection":
    """Draw a marker at each row of `positions`, of shape (n_nodes, 2).

    Marker area and opacity decrease with `n_total_nodes`, the number of nodes in the whole plot.
    `size_scales`, a scalar or an array of shape (n_nodes,), multiplies the area.
    """
    return ax.scatter(
        positions[:, 0],
        positions[:, 1],
        s=size_scales * np.clip(25_000 / n_total_nodes, 1, 40),
        alpha=np.clip(30 / np.sqrt(n_total_nodes), 0.4, 0.9),
        linewidths=0,
        rasterized=n_total_nodes > _MAX_VECTOR_ELEMENTS,
        zorder=2,
        **scatter_kwargs,
    )


def draw_edges(
    ax: "Axes",
    edges: sparse.coo_array,
    row_positions: np.ndarray,
    column_positions: np.ndarray,
    line_widths: ArrayLike = 0.5,
) -> None:
    """For each entry (i, j) of `edges`, connect `row_positions[i]` to `column_positions[j]`."""
    segments = np.stack([row_positions[edges.row], column_positions[edges.col]], axis=1)
    lines = import_extra("matplotlib.collections", "plot").LineCollection(
        segments,
        colors="0.5",
        linewidths=line_widths,
        alpha=float(np.clip(8 / np.sqrt(edges.nnz + 1), 0.02, 0.5)),
        rasterized=edges.nnz > _MAX_VECTOR_ELEMENTS,
        zorder=0.5,
    )
    ax.add_collection(lines)


def draw_ellipse(ax: "Axes", center: np.ndarray, covariance: np.ndarray, color: np.ndarray) -> None:
    """Draw the contour at one standard deviation of a Gaussian with a (2, 2) `covariance`."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    minor_diameter, major_diameter = 2 * np.sqrt(np.maximum(eigenvalues, 0))
    major_axis = eigenvectors[:, 1]
    ellipse = import_extra("matplotlib.patches", "plot").Ellipse(
        tuple(center),
        major_diameter,
        minor_diameter,
        angle=np.degrees(np.arctan2(major_axis[1], major_axis[0])),
        facecolor=(*color, 0.15),
        edgecolor=tuple(0.8 * color),
        linewidth=0.7,
        zorder=1,
    )
    ax.add_patch(ellipse)


def draw_annotations(ax: "Axes", anchors: np.ndarray, texts: list[str], n_titles: int = 0) -> None:
    """Draw each of `texts` near its row of `anchors`, of shape (n_texts, 2), in data coordinates.

    The first `n_titles` texts are bold. The anchors of the others are marked with a dot. Texts are
    not parsed as mathtext or TeX.
    """
    ax.plot(anchors[n_titles:, 0], anchors[n_titles:, 1], "k.", markersize=3, zorder=4)
    ax.autoscale_view()
    ax.apply_aspect()
    display_anchors = ax.transData.transform(anchors) * _POINTS_PER_INCH / ax.figure.dpi
    display_bounds = ax.bbox.get_points() * _POINTS_PER_INCH / ax.figure.dpi
    placements = _compute_text_placements(display_anchors, texts, n_titles, display_bounds)

    outline = import_extra("matplotlib.patheffects", "plot").withStroke(linewidth=2, foreground="w")
    leader_style = {"arrowstyle": "-", "color": "0.3", "linewidth": 0.4, "shrinkA": 0}
    for index, (offset, needs_leader_line) in enumerate(placements):
        annotation = ax.annotate(
            texts[index],
            tuple(anchors[index]),
            tuple(offset),
            textcoords="offset points",
            arrowprops=dict(leader_style) if needs_leader_line else None,
            bbox={"pad": 0, "visible": False},
            ha="center",
            va="center",
            size=_FONT_SIZE,
            weight="bold" if index < n_titles else "normal",
            path_effects=[outline],
            parse_math=False,
            usetex=False,
            zorder=5,
        )
        annotation.set_in_layout(False)


def _compute_text_placements(
    anchors: np.ndarray, texts: list[str], n_titles: int, bounds: np.ndarray
) -> list[tuple[np.ndarray, bool]]:
    """Return each text's offset from its anchor, and whether it needs a leader line.

    The placement is greedy. Each text takes the candidate offset that minimizes the area of its
    bounding box that overlaps earlier texts, overlaps marked anchors, or lies outside `bounds`.
    `anchors`, of shape (n_texts, 2), and `bounds`, the lower left and upper right corners of the
    Axes, are in typographic points. The first `n_titles` anchors are not marked.
    """
    lower_bound, upper_bound = bounds
    obstacle_centers = anchors[n_titles:]
    obstacle_half_sizes = np.full(obstacle_centers.shape, _ANCHOR_HALF_SIZE)
    placements = []
    for text, anchor in zip(texts, anchors, strict=True):
        half_size = np.array([0.33 * len(text), 0.55]) * _FONT_SIZE  # Estimated from the length.
        offsets = np.vstack(
            [_ANNOTATION_DIRECTIONS * (half_size + gap) for gap in _ANNOTATION_GAPS]
        )
        candidates = anchor + offsets

        separations = np.abs(candidates[:, None] - obstacle_centers)
        overlap_areas = np.maximum(half_size + obstacle_half_sizes - separations, 0).prod(axis=2)
        clipped_candidates = candidates.clip(lower_bound + half_size, upper_bound - half_size)
        outside_areas = np.abs(candidates - clipped_candidates) @ (2 * half_size[::-1])
        best_index = int((overlap_areas.sum(axis=1) + outside_areas).argmin())

        # The first candidates have the smallest gap, and are adjacent to the anchor.
        placements.append((offsets[best_index], best_index >= len(_ANNOTATION_DIRECTIONS)))
        obstacle_centers = np.vstack([obstacle_centers, candidates[best_index]])
        obstacle_half_sizes = np.vstack([obstacle_half_sizes, half_size])
    return placements
