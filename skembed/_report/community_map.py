"""The node map of a ComE report: one disk per community, with a sample of its members."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skembed._come import ComE
from skembed._graph.graph import Graph
from skembed._graph.indices import get_node_ids
from skembed._graph.node_columns import NodeColumn
from skembed._report.coloring import color_by_column, color_by_label
from skembed._report.figures import (
    Figure,
    format_hover_field,
    format_label,
    get_coordinates,
    make_map,
    make_map_label,
)
from skembed._report.levels import get_community_name
from skembed._report.tables import format_number
from skembed.plot._community_data import (
    compute_disk_areas,
    count_members,
    extract_community_links,
    select_top_links,
    sort_nonempty_labels,
)
from skembed.plot._layout import CommunityLayout, compute_island_layout

MAX_COMMUNITIES = 400
MAX_NODES = 15_000  # The minimum sample of each community can add to this.
MIN_SAMPLE_SIZE = 10
N_HUBS = 5  # The members of highest degree, which every sample includes.
MAX_EDGES = 3000
MAX_TITLES = 40
MAX_NODES_WITH_IDS = 80


class CommunityMap(NamedTuple):
    """A figure, the node of each of its markers, and what it omits."""

    figure: Figure
    nodes: np.ndarray
    n_communities: int
    has_edges: bool  # If False, its lines are the links between communities.


def make_community_map(
    model: ComE, graph: Graph | None, by_columns: list[NodeColumn], names: dict[int, str]
) -> CommunityMap:
    """Lay out the largest and the named communities. `graph` has the fitted nodes, in order."""
    sizes = count_members(model.labels_, model.n_communities_)
    candidates = [*sort_nonempty_labels(sizes[:-1])[:MAX_COMMUNITIES].tolist(), *names, -1]
    drawn_labels = np.array([label for label in dict.fromkeys(candidates) if sizes[label]])
    areas = compute_disk_areas(sizes, drawn_labels)
    samples = _sample_members(model, drawn_labels, areas if sizes.sum() > MAX_NODES else None)
    nodes = np.concatenate(samples)
    member_indices = np.split(np.arange(len(nodes)), np.cumsum(list(map(len, samples)))[:-1])
    links = extract_community_links(model, drawn_labels)
    layout = compute_island_layout(model.embedding_[nodes], member_indices, areas, links)

    has_edges = False
    if graph is not None and graph.matrix.nnz <= 2 * MAX_EDGES:
        matrix = graph.matrix[nodes][:, nodes]
        lines, has_edges = _make_lines(sparse.triu(matrix + matrix.T, 1), layout.positions), True
    else:
        lines = _make_lines(select_top_links(links), layout.centers)

    ids, labels = get_node_ids(nodes, model.row_ids_), model.labels_[nodes]
    titles = _make_titles(layout, drawn_labels, names)
    if len(nodes) <= MAX_NODES_WITH_IDS:
        for position, node_id in zip(layout.positions, ids.tolist(), strict=True):
            titles.append(make_map_label(position, str(node_id), yshift=7))
    columns = [column._replace(values=column.values[nodes]) for column in by_columns]
    hover_fields = [
        ("Community", [format_label(get_community_name(label, names)) for label in labels]),
        ("Degree", list(map(format_number, model.degrees_[nodes].tolist()))),
        *map(format_hover_field, columns),
    ]
    colorings = [*map(color_by_column, columns), color_by_label("community", labels)]
    background = [lines, _make_disks(layout)]
    figure = make_map(
        layout.positions, model.degrees_[nodes], ids, hover_fields, colorings, background, titles
    )
    return CommunityMap(figure, nodes, int(np.count_nonzero(drawn_labels >= 0)), has_edges)


def _sample_members(
    model: ComE, drawn_labels: np.ndarray, areas: np.ndarray | None
) -> list[np.ndarray]:
    """Return the hubs and random members of each of `drawn_labels`, in proportion to `areas`.

    If `areas` is None, return all members.
    """
    order = np.argsort(model.labels_, kind="stable")
    starts, stops = np.searchsorted(model.labels_[order], [drawn_labels, drawn_labels + 1])
    groups = [order[start:stop] for start, stop in zip(starts, stops, strict=True)]
    if areas is None:
        return groups
    sample_sizes = np.maximum(MAX_NODES * areas / areas.sum(), MIN_SAMPLE_SIZE).astype(np.int64)
    rng, samples = np.random.default_rng(0), []
    for members, sample_size in zip(groups, sample_sizes, strict=True):
        members = members[np.argsort(-model.degrees_[members], kind="stable")]
        rng.shuffle(members[N_HUBS:])
        samples.append(members[:sample_size])
    return samples


def _make_lines(edges: sparse.coo_array, positions: np.ndarray) -> dict[str, Any]:
    """Return the trace that connects the rows of `positions` for each entry of `edges`."""
    segments = np.stack([positions[edges.row], positions[edges.col]], axis=1)
    opacity = np.clip(5 / np.sqrt(edges.nnz + 1), 0.1, 0.4)
    return _make_path_trace(segments, line={"color": f"rgba(90,100,110,{opacity:.2f})", "width": 1})


def _make_disks(layout: CommunityLayout) -> dict[str, Any]:
    """Return the trace that outlines each community."""
    angles = np.linspace(0, 2 * np.pi, 41)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    radii = np.sqrt(layout.covariances[:, :1, :1])
    return _make_path_trace(
        layout.centers[:, None] + 1.05 * radii * circle,
        line={"color": "#c5ccd3", "width": 1},
        fill="toself",
        fillcolor="rgba(150,160,170,0.08)",
    )


def _make_path_trace(paths: np.ndarray, **style: Any) -> dict[str, Any]:
    """Return one trace for `paths`, of shape (n_paths, n_points, 2). NaN separates the paths."""
    points = np.pad(paths, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    return {
        "type": "scatter",
        "mode": "lines",
        "hoverinfo": "skip",
        **get_coordinates(points),
        **style,
    }


def _make_titles(
    layout: CommunityLayout, drawn_labels: np.ndarray, names: dict[int, str]
) -> list[dict[str, Any]]:
    """Return annotations for the largest and the named communities, and for label -1."""
    tops = layout.centers + 1.05 * np.sqrt(layout.covariances[:, 1])
    return [
        make_map_label(
            tops[index], get_community_name(label, names), font={"size": 12, "weight": 700}
        )
        for index, label in enumerate(drawn_labels.tolist())
        if index < MAX_TITLES or label < 0 or label in names
    ]
