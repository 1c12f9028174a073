"""The plotly figures that both reports use.

plotly interprets HTML tags in every text, so each string from the input passes `escape_text`. It
also interprets placeholders in a hover template, so such strings are never part of one.
"""

import html
from collections.abc import Iterable
from typing import Any

import numpy as np

from skembed._graph.node_columns import NodeColumn
from skembed._report.coloring import Coloring
from skembed._report.tables import format_number
from skembed._utils.extras import import_extra
from skembed.plot._coloring import MISSING_COLOR
from skembed.plot._selection import truncate_text

type Figure = dict[str, Any]  # The keys "data" and "layout", in plotly's JSON schema.

_BASE_LAYOUT = {
    "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1f2933"},
    "margin": {"l": 10, "r": 10, "t": 40, "b": 10},
    "hoverlabel": {"bgcolor": "white", "font": {"color": "#1f2933"}, "align": "left"},
    "showlegend": False,
}
_CONFIG = {"displaylogo": False, "modeBarButtons": [["toImage"]]}
_MAP_CONFIG = _CONFIG | {"modeBarButtons": [["zoom2d", "pan2d", "autoScale2d", "toImage"]]}
# report.js moves this annotation, the first of a map, to the node that a search finds.
_SEARCH_ARROW = {
    "visible": False,
    "text": "<b>found</b>",
    "bgcolor": "#ffe866",
    "bordercolor": "black",
    "arrowhead": 2,
    "arrowwidth": 2,
    "arrowcolor": "black",
    "ax": 45,
    "ay": -45,
}


def escape_text(value: object) -> str:
    """Return `value` as a string that plotly displays literally."""
    return html.escape(str(value), quote=False).replace("%", "&#37;")


def format_label(value: object) -> str:
    """Return `value` truncated to the length of a label, and escaped."""
    return escape_text(truncate_text(str(value)))


def render_figure(figure: Figure, element_id: str) -> str:
    """Return the HTML that draws `figure`. The page must have loaded plotly.js."""
    return import_extra("plotly.io", "report").to_html(
        {"data": figure["data"], "layout": _BASE_LAYOUT | figure["layout"]},
        _MAP_CONFIG if element_id == "map" else _CONFIG,
        include_plotlyjs=False,
        full_html=False,
        validate=False,
        div_id=element_id,
    )


def add_colorings(figure: Figure, colorings: list[Coloring], color_key: str) -> Figure:
    """Color the last trace by the first of `colorings`, and add a menu for the others.

    `color_key` is the attribute of the trace's marker that holds the color values.
    """
    buttons = [
        {
            "label": f"Color: {format_label(coloring.name)}",
            "method": "update",
            "args": [
                {f"marker.{color_key}": [coloring.codes.tolist()]},
                {"coloraxis": _make_color_axis(coloring)},
                [len(figure["data"]) - 1],
            ],
        }
        for coloring in colorings
    ]
    marker = figure["data"][-1].setdefault("marker", {})
    marker |= {color_key: colorings[0].codes.tolist(), "coloraxis": "coloraxis"}
    figure["layout"]["coloraxis"] = _make_color_axis(colorings[0])
    if len(buttons) > 1:
        position = {"x": 0, "xanchor": "left", "y": 1, "yanchor": "bottom", "pad": {"b": 6}}
        figure["layout"]["updatemenus"] = [{"buttons": buttons, "bgcolor": "white", **position}]
    return figure


def make_map(
    positions: np.ndarray,
    degrees: np.ndarray,
    ids: np.ndarray,
    hover_fields: list[tuple[str, list[str]]],
    colorings: list[Coloring],
    background_traces: Iterable[dict[str, Any]] = (),
    annotations: Iterable[dict[str, Any]] = (),
) -> Figure:
    """Return a scatter plot of nodes. Every array has one row per marker.

    `hover_fields` holds pairs of a name and a text per marker, which are already escaped. The trace
    is SVG, because WebGL is unavailable on some remote desktops.
    """
    relative_degrees = degrees / max(np.median(degrees), 1e-30)
    base_size = np.clip(380 / np.sqrt(len(ids)), 2.8, 14)
    hover_lines = [
        f"%{{meta[{index}]}}: %{{customdata[{index + 1}]}}" for index in range(len(hover_fields))
    ]
    names, texts = zip(*hover_fields, strict=True)
    trace = {
        "type": "scatter",
        "mode": "markers",
        **get_coordinates(positions),
        "marker": {
            "size": (base_size * np.clip(relative_degrees**0.25, 0.8, 2)).round(1).tolist(),
            "line": {"width": 0},
            "opacity": 0.9,
        },
        "meta": names,
        "customdata": list(zip(map(format_label, ids.tolist()), *texts, strict=True)),
        "hovertemplate": "<br>".join(["<b>%{customdata[0]}</b>", *hover_lines]) + "<extra></extra>",
    }
    layout = {
        "height": 720,
        "hovermode": "closest",
        "xaxis": {"visible": False},
        "yaxis": {"visible": False, "scaleanchor": "x"},
        "annotations": [_SEARCH_ARROW, *annotations],
    }
    return add_colorings(
        {"data": [*background_traces, trace], "layout": layout}, colorings, "color"
    )


def make_map_label(position: np.ndarray, text: str, **style: Any) -> dict[str, Any]:
    """Return the annotation that shows the unescaped `text` above `position`, of shape (2,)."""
    return {
        "x": float(position[0]),
        "y": float(position[1]),
        "text": format_label(text),
        "showarrow": False,
        "yanchor": "bottom",
        "bgcolor": "rgba(255, 255, 255, 0.7)",
        "borderpad": 0,
        "font": {"size": 11},
        **style,
    }


def get_coordinates(positions: np.ndarray) -> dict[str, list[float]]:
    """Return the `x` and `y` of a trace, for `positions` of shape (n_points, 2) and unit scale."""
    x, y = positions.astype(np.float64).round(4).T.tolist()
    return {"x": x, "y": y}


def format_hover_field(column: NodeColumn) -> tuple[str, list[str]]:
    """Return the escaped name of `column`, and the escaped text of each of its values."""
    if column.categories is None:
        texts = [format_number(value) or "missing" for value in column.values.tolist()]
    else:
        categories = column.categories
        texts = [
            format_label(categories[code]) if code >= 0 else "missing" for code in column.values
        ]
    return format_label(column.name), texts


def _make_color_axis(coloring: Coloring) -> dict[str, Any]:
    """Return a color axis whose color bar is the legend of `coloring`."""
    labels, colors, min_code = list(map(format_label, coloring.labels)), coloring.colors, 0
    if (coloring.codes < 0).any():
        labels, colors, min_code = ["none", *labels], [MISSING_COLOR, *colors], -1
    return {
        "colorscale": [
            ((index + offset) / len(colors), color)
            for index, color in enumerate(colors)
            for offset in (0, 1)
        ],
        "cmin": min_code - 0.5,
        "cmax": len(coloring.colors) - 0.5,
        "showscale": bool(coloring.labels),
        "colorbar": {
            "title": {"text": format_label(coloring.name)},
            "tickvals": list(range(min_code, len(coloring.labels))),
            "ticktext": labels,
            "lenmode": "pixels",
            "len": 50 + 24 * len(labels),
            "thickness": 14,
            "outlinewidth": 0,
            "y": 1,
            "yanchor": "top",
        },
    }
