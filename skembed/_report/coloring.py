"""Discrete color encodings, between which the reader of a figure can switch."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skembed._graph.node_columns import NodeColumn
from skembed._report.tables import format_number
from skembed._utils.extras import import_extra
from skembed.plot._coloring import (
    MAX_COLORED_CATEGORIES,
    SEQUENTIAL_COLORS,
    compute_color_range,
)

# Tableau 10 without gray, followed by lighter and darker variants.
PALETTE = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f"),
    *("#ff9da7", "#a0cbe8", "#b6992d", "#8cd17d", "#d37295", "#499894", "#ffbe7d", "#7b66d2"),
)
OTHER_COLOR = "#999999"
_N_BINS = 6


class Coloring(NamedTuple):
    """The color of each element of a figure.

    Attributes
    ----------
    name : str
    codes : ndarray of shape (n_elements,)
        Indices into `colors`, or -1 for a missing value.
    colors : list of str
    labels : list of str
        The legend's text for each color. Empty if there is no legend.
    """

    name: str
    codes: np.ndarray
    colors: list[str]
    labels: list[str]


def color_by_label(name: str, labels: np.ndarray) -> Coloring:
    """Cycle through the palette by community label. Label -1 is gray."""
    return Coloring(name, np.where(labels < 0, -1, labels % len(PALETTE)), list(PALETTE), [])


def color_by_column(column: NodeColumn) -> Coloring:
    """Color the most frequent categories of `column`, or equal intervals of its numbers."""
    if column.categories is not None:
        labels = list(map(str, column.categories[:MAX_COLORED_CATEGORIES]))
        colors = list(PALETTE[: len(labels)])
        if len(column.categories) > MAX_COLORED_CATEGORIES:
            labels, colors = [*labels, "other"], [*colors, OTHER_COLOR]
        codes = np.minimum(column.values, MAX_COLORED_CATEGORIES)
        return Coloring(str(column.name), codes, colors, labels)

    distinct_values = np.unique(column.values[column.is_present])
    if len(distinct_values) <= _N_BINS:
        thresholds, labels = distinct_values[1:], list(map(format_number, distinct_values))
    else:
        thresholds = _compute_round_thresholds(*compute_color_range(column))
        texts = [f"{threshold:,.12g}" for threshold in thresholds]
        intervals = [f"{lower} to {upper}" for lower, upper in pairwise(texts)]
        labels = [f"under {texts[0]}", *intervals, f"{texts[-1]} or more"]
    codes = np.where(column.is_present, np.digitize(column.values, thresholds), -1)
    return Coloring(str(column.name), codes, _sample_sequential_colors(len(labels)), labels)


def _compute_round_thresholds(lower: float, upper: float) -> np.ndarray:
    """Return round, equidistant numbers that split `lower` < `upper` into about `_N_BINS` bins."""
    min_step = (upper - lower) / _N_BINS
    steps = 10 ** np.floor(np.log10(min_step)) * np.array([1, 2, 5, 10])
    step = steps[min(steps.searchsorted(min_step), len(steps) - 1)]
    first = np.floor(lower / step) + 1
    return step * np.arange(first, max(np.ceil(upper / step), first + 1))


def _sample_sequential_colors(n_colors: int) -> list[str]:
    colors = import_extra("plotly.colors", "report")
    scale = colors.make_colorscale(list(SEQUENTIAL_COLORS))
    return colors.sample_colorscale(scale, np.linspace(0, 0.85, n_colors).tolist())
