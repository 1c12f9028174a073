"""The treemap of a ComE hierarchy."""

from typing import NamedTuple

import numpy as np

from skembed._come import ComE
from skembed._graph.node_columns import NodeColumn
from skembed._report.coloring import color_by_column, color_by_label
from skembed._report.figures import Figure, add_colorings, escape_text, format_label
from skembed._report.levels import LevelReport

MAX_VISIBLE_TILES = 200  # The figure shows as many levels at a time as have this many tiles.
_ROOT_ID = "root"


class _Tile(NamedTuple):
    """The community at `position` among those that `level` lists."""

    parent_id: str
    depth: int
    level: LevelReport
    position: int


def make_treemap(model: ComE, levels: list[LevelReport], by_columns: list[NodeColumn]) -> Figure:
    """Return a treemap of the listed communities whose ancestors are listed too."""
    tile_by_id = _collect_tiles(levels, model.default_level_)
    tiles = list(tile_by_id.values())
    rows = [tile.level.summary.iloc[tile.position] for tile in tiles]
    n_assigned = int(np.count_nonzero(model.labels_ >= 0))
    cumulative_counts = np.bincount([tile.depth for tile in tiles]).cumsum()
    trace = {
        "type": "treemap",
        "ids": [_ROOT_ID, *tile_by_id],
        "parents": ["", *(tile.parent_id for tile in tiles)],
        "labels": ["All communities", *(format_label(t.level.names[t.position]) for t in tiles)],
        "values": [n_assigned, *(int(row["size"]) for row in rows)],
        "text": ["", *(f"hub: {format_label(row['members'][0])}" for row in rows)],
        "customdata": [f"Size: {n_assigned:,}", *map(_format_hover_text, tiles)],
        "branchvalues": "total",
        "maxdepth": max(int(np.count_nonzero(cumulative_counts <= MAX_VISIBLE_TILES)), 2),
        "texttemplate": "<b>%{label}</b><br>%{value:,} nodes<br>%{text}",
        "hovertemplate": "<b>%{label}</b><br>%{customdata}<extra></extra>",
        "marker": {
            "line": {"color": "white", "width": 1},
            "pad": {"t": 19, "l": 3, "r": 3, "b": 3},
        },
        "tiling": {"pad": 1},
        "pathbar": {"side": "bottom"},
    }

    colorings = []
    for index, column in enumerate(by_columns):
        root_value = np.nan if column.categories is None else -1
        values = [root_value, *(tile.level.by_values[index][tile.position] for tile in tiles)]
        colorings.append(color_by_column(column._replace(values=np.array(values))))
    default_labels = [_find_default_labels(model, level.row) for level in levels]
    labels = [default_labels[t.level.row][row.name] for t, row in zip(tiles, rows, strict=True)]
    colorings.append(color_by_label("community", np.array([-1, *labels])))

    height = int(np.clip(220 + 12 * len(tiles), 300, 620))
    layout = {"height": height, "margin": {"l": 10, "r": 10, "t": 40, "b": 30}}
    return add_colorings({"data": [trace], "layout": layout}, colorings, "colors")


def _collect_tiles(levels: list[LevelReport], default_row: int) -> dict[str, _Tile]:
    """Return the tiles by their id, "LEVEL/LABEL".

    A community with the same members as its parent shares the parent's tile, which then shows the
    one whose level is closest to `default_row`.
    """
    tiles: dict[str, _Tile] = {}
    tile_ids = {(-1, -1): _ROOT_ID}  # By level and label.
    for level in levels:
        communities = level.summary[["parent", "size"]].itertuples()
        for position, (label, parent_label, size) in enumerate(communities):
            parent_id = tile_ids.get((level.row - 1, parent_label))
            if parent_id is None:
                continue
            parent, tile_id = tiles.get(parent_id), f"{level.row}/{label}"
            if parent is not None and parent.level.summary["size"].iloc[parent.position] == size:
                tile_id = parent_id
                if level.row <= default_row:
                    tiles[tile_id] = parent._replace(level=level, position=position)
            else:
                depth = 1 if parent is None else parent.depth + 1
                tiles[tile_id] = _Tile(parent_id, depth, level, position)
            tile_ids[level.row, label] = tile_id
    return tiles


def _format_hover_text(tile: _Tile) -> str:
    """Return the community's row of its table, with one line per non-empty cell."""
    cells = [(column.header, column.cells[tile.position].text) for column in tile.level.table[1:]]
    return "<br>".join(escape_text(f"{header}: {text:.90}") for header, text in cells if text)


def _find_default_labels(model: ComE, row: int) -> np.ndarray:
    """Return, for each label of level `row`, the largest default community that it intersects."""
    labels, sizes = model.hierarchy_[row], np.bincount(model.labels_ + 1)
    keys = np.zeros(labels.max() + 2, np.int64)
    np.maximum.at(keys, labels + 1, sizes[model.labels_ + 1] * len(sizes) + model.labels_ + 1)
    return keys[1:] % len(sizes) - 1
