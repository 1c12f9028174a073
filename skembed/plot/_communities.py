"""Plot of the communities of a fitted ComE model."""

from itertools import chain, zip_longest
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skembed._come import ComE
from skembed._graph.graph import GraphLike
from skembed._graph.node_columns import NodeTable
from skembed._utils.sklearn import Interval, StrOptions, validate_params
from skembed.plot._coloring import check_color_by, draw_color_key
from skembed.plot._community_data import (
    CommunityNames,
    check_community_names,
    compute_disk_areas,
    count_members,
    extract_community_links,
    select_top_links,
    sort_nonempty_labels,
)
from skembed.plot._drawing import (
    configure_axes,
    draw_annotations,
    draw_edges,
    draw_ellipse,
    draw_nodes,
    get_or_create_axes,
    make_community_colors,
)
from skembed.plot._layout import CommunityLayout, compute_island_layout, compute_linear_layout
from skembed.plot._selection import (
    MAX_ANNOTATIONS,
    N_HUBS,
    POSITIVE_INTEGER,
    SELECTION_CONSTRAINTS,
    ShowIds,
    check_ids_found,
    extract_subgraph,
    find_annotated_nodes,
    format_node_ids,
    sample_nodes,
    truncate_text,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_TITLES = 15


@validate_params(
    {
        **SELECTION_CONSTRAINTS,
        "model": [ComE],
        "projection": [StrOptions({"auto", "linear", "islands"})],
        "n_std": [Interval(Real, 0, None, closed="neither")],
        "max_communities": [POSITIVE_INTEGER],
    },
    prefer_skip_nested_validation=True,
)
def communities(
    model: ComE,
    graph: GraphLike | None = None,
    *,
    show_ids: ShowIds = "hubs",
    color_by: NodeTable | None = None,
    community_names: CommunityNames | None = None,
    projection: str = "auto",
    n_std: float = 2.0,
    max_nodes: int = 100_000,
    max_communities: int = 150,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the communities of a fitted ComE model, with their sizes, links and hubs.

    Parameters
    ----------
    model : ComE
        A fitted estimator.
    graph : matrix, Graph or networkx graph, optional
        The training graph. If given, its edges are drawn instead of the links between communities.
    show_ids : "hubs", bool or list of ids, default="hubs"
        The nodes to annotate with their ids. "hubs" selects the highest-degree nodes of the largest
        communities, True all nodes (at most 1,000), and False none.
    color_by : Series, dict, one-column DataFrame or array, optional
        A value per node that sets its color, in place of its community. An array must be in node
        order; the other types are matched by id, and may omit nodes.
    community_names : dict or list of str, optional
        A name by label, for any of the communities. A named community always has a title.
    projection : {"auto", "linear", "islands"}, default="auto"
        "linear" projects onto the plane that maximizes the between-community variance, and draws a
        covariance ellipse per community; a two-dimensional model is drawn without projection.
        "islands" draws each community as a disk whose area is proportional to its size. "auto" is
        "linear" for one community or at most two dimensions, and "islands" otherwise.
    n_std : float, default=2.0
        The radius of the ellipses of the linear projection, in standard deviations.
    max_nodes : int, default=100_000
        The maximum number of nodes to draw. A larger graph is subsampled with a fixed seed.
    max_communities : int, default=150
        The number of largest communities to outline, in addition to those of annotated nodes.
        The "islands" projection omits the nodes of all other communities.
    ax : matplotlib Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib Axes
        The Axes that contains the plot.

    Examples
    --------
    >>> from skembed import ComE, datasets, plot
    >>> adjacency, _ = datasets.make_communities(600, 3, random_state=0)
    >>> ax = plot.communities(ComE(random_state=0).fit(adjacency))
    >>> len(ax.patches)
    3
    """
    check_is_fitted(model)
    labels = model.labels_
    n_nodes, n_dimensions = model.embedding_.shape
    sizes = count_members(labels, model.n_communities_)
    labels_by_size = sort_nonempty_labels(sizes[:-1])
    n_nonempty = len(labels_by_size)
    color_column = check_color_by(color_by, model.row_ids_, n_nodes)
    names = check_community_names(community_names, model.n_communities_)
    if projection == "auto":
        projection = "linear" if n_nonempty == 1 or n_dimensions <= 2 else "islands"

    annotated_nodes = find_annotated_nodes(show_ids, model.row_ids_, n_nodes, max_nodes)
    check_ids_found(show_ids, annotated_nodes)
    if isinstance(show_ids, str):
        hub_labels = labels_by_size[: min(N_HUBS, max_communities)]
        annotated_nodes = _select_hubs(model.degrees_, labels, hub_labels)[:max_nodes]

    # dict.fromkeys removes duplicates and preserves the order.
    candidate_labels = [*labels_by_size[:max_communities], *labels[annotated_nodes], *names, -1]
    drawn_labels = np.array(list(dict.fromkeys(candidate_labels)), dtype=np.int64)
    n_samples = max(max_nodes, len(annotated_nodes))
    node_indices = sample_nodes(n_nodes, n_samples, annotated_nodes, np.isin(labels, drawn_labels))
    drawn_labels = drawn_labels[np.isin(drawn_labels, labels[node_indices])]
    if projection == "linear":
        drawn_labels = drawn_labels[drawn_labels >= 0]  # Unassigned nodes have no ellipse.

    vectors = model.embedding_[node_indices]
    member_indices = [np.flatnonzero(labels[node_indices] == label) for label in drawn_labels]
    links = extract_community_links(model, drawn_labels)
    if projection == "islands":
        areas = compute_disk_areas(sizes, drawn_labels)
        layout = compute_island_layout(vectors, member_indices, areas, links)
        if (areas < sizes[drawn_labels]).any():
            caption = f"{layout.caption}\nThe disk of the unassigned nodes is reduced."
            layout = layout._replace(caption=caption)
    elif n_dimensions == 2:
        covariances = n_std**2 * _get_full_covariances(model)[drawn_labels]
        layout = CommunityLayout(vectors, model.means_[drawn_labels], covariances, caption="")
    else:
        layout = compute_linear_layout(vectors, member_indices, n_std)

    ax = get_or_create_axes(ax)
    caption_lines = [layout.caption]
    if graph is not None:
        subgraph = extract_subgraph(model, graph, node_indices, node_indices)
        edges = sparse.triu(subgraph.maximum(subgraph.T), k=1)
        draw_edges(ax, edges, layout.positions, layout.positions)
    elif links.any():
        top_links = select_top_links(links)
        line_widths = 0.4 + 6 * top_links.data / links.max()
        draw_edges(ax, top_links, layout.centers, layout.centers, line_widths)
        caption_lines.append("Lines show each community's strongest links; width encodes weight.")
    if np.count_nonzero(drawn_labels >= 0) < n_nonempty:
        caption_lines.append(_format_coverage(sizes, drawn_labels[drawn_labels >= 0]))

    colors = make_community_colors(model.n_communities_)
    node_colors = colors[labels]
    if color_column is not None:
        node_colors = draw_color_key(ax, color_column)
        colors[:] = colors[-1]  # Only the markers encode values, so every outline is gray.
    n_drawn_nodes = np.isfinite(layout.positions[:, 0]).sum()
    draw_nodes(ax, layout.positions, n_drawn_nodes, c=node_colors[node_indices])
    for index, label in enumerate(drawn_labels):
        draw_ellipse(ax, layout.centers[index], layout.covariances[index], colors[label])
    configure_axes(ax, "\n".join(caption_lines) if layout.caption else "")

    title_anchors, titles = _build_titles(layout, drawn_labels, sizes, names, n_drawn_nodes)
    node_anchors = layout.positions[np.searchsorted(node_indices, annotated_nodes)]
    texts = titles + format_node_ids(model.row_ids_, annotated_nodes)
    draw_annotations(ax, np.vstack([title_anchors, node_anchors]), texts, n_titles=len(titles))
    return ax


def _select_hubs(degrees: np.ndarray, labels: np.ndarray, hub_labels: np.ndarray) -> np.ndarray:
    """Return the indices of up to `N_HUBS` highest-degree nodes, round-robin over `hub_labels`.

    `degrees` and `labels` have shape (n_nodes,).
    """
    rankings = []
    for label in hub_labels:
        members = np.flatnonzero(labels == label)
        rankings.append(members[np.argsort(-degrees[members], kind="stable")[:N_HUBS]])
    interleaved = chain.from_iterable(zip_longest(*rankings))
    hubs = [node for node in interleaved if node is not None]
    return np.array(hubs[:N_HUBS], dtype=np.int64)


def _get_full_covariances(model: ComE) -> np.ndarray:
    """Return the covariances of a two-dimensional `model`, with shape (n_communities, 2, 2)."""
    covariances = model.covariances_
    if model.covariance_type in ("spherical", "diag"):
        return covariances.reshape(len(covariances), -1, 1) * np.eye(2)
    return np.broadcast_to(covariances, (model.n_communities_, 2, 2))


def _format_coverage(sizes: np.ndarray, drawn_labels: np.ndarray) -> str:
    """Return the caption line for a plot that omits communities.

    `sizes` is the result of `count_members`, and `drawn_labels` does not contain -1.
    """
    community_sizes = sizes[:-1]
    node_fraction = community_sizes[drawn_labels].sum() / sizes.sum()
    max_omitted_size = np.delete(community_sizes, drawn_labels).max()
    return (
        f"Shown: {len(drawn_labels)} of {np.count_nonzero(community_sizes):,} communities, "
        f"{node_fraction:.0%} of the nodes. Largest omitted community: n={max_omitted_size:,}."
    )


def _build_titles(
    layout: CommunityLayout,
    drawn_labels: np.ndarray,
    sizes: np.ndarray,
    names: dict[int, str],
    n_drawn_nodes: int,
) -> tuple[np.ndarray, list[str]]:
    """Return the anchors, of shape (n_titles, 2), and the texts of the community titles.

    The first `_MAX_TITLES` of `drawn_labels` have a title, and so do label -1 and the labels in
    `names`. `sizes` is the result of `count_members`.
    """
    has_title = (np.arange(len(drawn_labels)) < _MAX_TITLES) | np.isin(drawn_labels, [*names, -1])
    titles = []
    for label in drawn_labels[has_title]:
        name = truncate_text(names.get(label, f"#{label}" if label >= 0 else "none"))
        titles.append(f"{name} (n={sizes[label]:,})")

    anchors = layout.centers
    if n_drawn_nodes <= MAX_ANNOTATIONS:
        # Individual nodes are distinguishable, so anchor each title at the top of its ellipse.
        y_covariances = layout.covariances[:, 1]
        anchors = anchors + y_covariances / np.sqrt(y_covariances[:, 1:] + 1e-30)
    return anchors[has_title], titles
