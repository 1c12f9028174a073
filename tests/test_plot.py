"""Tests of `skembed.plot`, through the matplotlib artists that it creates."""

import io

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import NotFittedError

from skembed import BiNE, ComE, Graph, datasets, plot
from skembed.plot._layout import compute_landmark_layout

KARATE_CLUB = nx.karate_club_graph()
SOUTHERN_WOMEN = nx.davis_southern_women_graph()
COVARIANCE_TYPES = ["spherical", "diag", "tied", "full"]
CLIQUE_SIZES = np.arange(8, 44, 3)
FIRST_CLIQUE_NODES = np.cumsum(CLIQUE_SIZES) - CLIQUE_SIZES


@pytest.fixture
def ax():
    return Figure(dpi=40).subplots()


@pytest.fixture(scope="module")
def clique_model():
    """ComE fitted to a ring of 12 cliques with 8 to 41 nodes, followed by one isolated node.

    Five additional edges connect cliques 3 and 8.
    """
    network = nx.disjoint_union_all([*map(nx.complete_graph, CLIQUE_SIZES), nx.empty_graph(1)])
    nx.add_cycle(network, FIRST_CLIQUE_NODES.tolist())
    for offset in range(1, 6):
        network.add_edge(FIRST_CLIQUE_NODES[3] + offset, FIRST_CLIQUE_NODES[8] + offset)
    model = ComE(n_communities=12, random_state=0).fit(network)
    assert sorted(np.bincount(model.labels_[:-1])) == CLIQUE_SIZES.tolist()
    return model


@pytest.fixture(scope="module")
def path_model():
    """ComE fitted to a path with one node more than the limit of `show_ids`."""
    return ComE(4, random_state=0).fit(nx.to_scipy_sparse_array(nx.path_graph(1001)))


def get_positions(ax, collection_index=-1):
    return np.asarray(ax.collections[collection_index].get_offsets())


def get_annotations(ax):
    return [text.get_text() for text in ax.texts if text.get_weight() != "bold"]


def get_titles(ax):
    return [text.get_text() for text in ax.texts if text.get_weight() == "bold"]


def get_gaussian_parameters(ellipse, n_std):
    """Return the mean and covariance from the affine map of the unit circle to `ellipse`."""
    matrix = ellipse.get_patch_transform().get_matrix()
    linear_part, translation = matrix[:2, :2], matrix[:2, 2]
    return translation, linear_part @ linear_part.T / n_std**2


def sort_labels_by_size(labels):
    return np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")


def render_figure(ax):
    ax.figure.savefig(io.BytesIO(), format="png")


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_two_dimensional_model_is_drawn_without_projection(covariance_type, ax):
    model = ComE(2, n_communities=2, covariance_type=covariance_type, random_state=0)
    model.fit(KARATE_CLUB)
    assert plot.communities(model, n_std=1.5, ax=ax) is ax
    assert_array_equal(get_positions(ax), model.embedding_)
    for ellipse, label in zip(ax.patches, sort_labels_by_size(model.labels_), strict=True):
        community = model.describe_communities()[label]
        mean, covariance = get_gaussian_parameters(ellipse, n_std=1.5)
        assert_allclose(mean, community.mean)
        assert_allclose(covariance, community.covariance, atol=1e-9)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_linear_projection_is_orthogonal_with_empirical_ellipses(covariance_type, ax):
    adjacency, _ = datasets.make_communities(300, 3, random_state=0)
    model = ComE(16, n_communities=3, covariance_type=covariance_type, random_state=0)
    positions = get_positions(plot.communities(model.fit(adjacency), projection="linear", ax=ax))

    projection = np.linalg.lstsq(model.embedding_.astype(float), positions, rcond=None)[0]
    assert_allclose(projection.T @ projection, np.eye(2), atol=1e-4)
    for ellipse, label in zip(ax.patches, sort_labels_by_size(model.labels_), strict=True):
        member_positions = positions[model.labels_ == label]
        mean, covariance = get_gaussian_parameters(ellipse, n_std=2)
        assert_allclose(mean, member_positions.mean(axis=0), atol=1e-4)
        assert_allclose(covariance, np.cov(member_positions.T, ddof=0), atol=1e-4)


def test_disks_are_disjoint_with_areas_proportional_to_sizes(clique_model, ax):
    plot.communities(clique_model, ax=ax)
    centers = np.array([disk.center for disk in ax.patches])
    radii = np.array([disk.width / 2 for disk in ax.patches])

    sizes = np.array([*CLIQUE_SIZES[::-1], 1])
    assert_allclose(radii**2 / np.sum(radii**2), sizes / sizes.sum())
    first, second = np.triu_indices(len(radii), k=1)
    assert (pdist(centers) > radii[first] + radii[second]).all()


def test_disks_contain_exactly_their_members(clique_model, ax):
    positions = get_positions(plot.communities(clique_model, ax=ax))
    centers = np.array([disk.center for disk in ax.patches])
    radii = np.array([disk.width / 2 for disk in ax.patches])

    disk_labels = [*sort_labels_by_size(clique_model.labels_), -1]
    is_inside = cdist(positions, centers) < radii
    assert_array_equal(is_inside, clique_model.labels_[:, None] == disk_labels)
    titles = get_titles(ax)
    assert len(titles) == 13
    assert (titles[0], titles[-1]) == (f"#{disk_labels[0]} (n=41)", "none (n=1)")


def test_lines_connect_linked_communities_with_width_by_weight(clique_model, ax):
    positions = get_positions(plot.communities(clique_model, ax=ax))
    centers = np.array([disk.center for disk in ax.patches])
    clique_centers = centers[cdist(positions[FIRST_CLIQUE_NODES], centers).argmin(axis=1)]
    clique_by_center = {tuple(center): clique for clique, center in enumerate(clique_centers)}

    lines = ax.collections[0]
    linked_pairs = [
        sorted(clique_by_center[tuple(endpoint)] for endpoint in segment)
        for segment in lines.get_segments()
    ]
    assert linked_pairs.pop(np.argmax(lines.get_linewidths())) == [3, 8]
    # All other lines connect neighbors in the ring.
    assert len(linked_pairs) >= 10
    assert {second - first for first, second in linked_pairs} <= {1, 11}


def test_hubs_of_every_community_are_annotated(clique_model, ax):
    annotated_nodes = [int(text) for text in get_annotations(plot.communities(clique_model, ax=ax))]
    assert set(FIRST_CLIQUE_NODES) <= set(annotated_nodes)
    assert np.bincount(clique_model.labels_[annotated_nodes]).tolist() == [3] * 6 + [2] * 6


def test_show_ids_overrides_node_and_community_limits(clique_model, ax):
    plot.communities(clique_model, show_ids=[2, "294"], max_communities=2, max_nodes=40, ax=ax)
    assert get_annotations(ax) == ["2", "294"]
    assert np.isfinite([text.xy for text in ax.texts]).all()
    assert len(get_positions(ax)) == 40
    node_fraction = (41 + 38 + 8) / len(clique_model.labels_)
    assert f"3 of 12 communities, {node_fraction:.0%}" in ax.get_xlabel()


def test_edges_and_annotations_are_matched_by_id(ax):
    special_ids = {0: r"$\nope{$", 1: "007", 2: ("team", 7), 3: "_x", 4: r"a\$b"}
    network = nx.relabel_nodes(KARATE_CLUB, special_ids)
    model = ComE(8, random_state=0).fit(network)
    reordered_graph = Graph.from_edges(list(network.edges)[::-1])
    plot.communities(model, reordered_graph, show_ids=True, ax=ax)
    render_figure(ax)  # Raises if the first id is parsed as mathtext.

    assert get_annotations(ax) == [str(node_id) for node_id in network]
    position_by_id = dict(zip(network, map(tuple, get_positions(ax)), strict=True))
    assert [text.xy for text in ax.texts[-34:]] == list(position_by_id.values())
    actual = [sorted(map(tuple, segment)) for segment in ax.collections[0].get_segments()]
    expected = [
        sorted([position_by_id[source], position_by_id[target]]) for source, target in network.edges
    ]
    assert sorted(actual) == sorted(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("projection", ["auto", "islands"])
@pytest.mark.parametrize(("n_components", "n_communities"), [(1, 1), (1, 2), (3, 1), (3, 5)])
def test_small_model_with_isolated_node(n_components, n_communities, projection, ax):
    adjacency = sparse.block_diag([nx.to_scipy_sparse_array(nx.path_graph(5)), [[0]]])
    model = ComE(n_components, n_communities=n_communities, random_state=0).fit(adjacency)
    plot.communities(model, adjacency, show_ids=True, projection=projection, ax=ax)
    render_figure(ax)

    assert np.isfinite(get_positions(ax)[:5]).all()
    outlined_labels = set(model.labels_)
    if "Disk area" not in ax.get_xlabel():
        outlined_labels.remove(-1)  # The linear projection does not outline unassigned nodes.
    assert len(ax.patches) == len(outlined_labels)


def test_numeric_color_by_is_matched_by_id(clique_model, ax):
    values = pd.Series({7: 1.0, 3: 0.0, 200: 1.0}, name="$fraud")
    plot.communities(clique_model, color_by=values, ax=ax)
    render_figure(ax)
    colors = [tuple(color) for color in ax.collections[-1].get_facecolors()]
    assert colors[7] == colors[200]
    assert [colors.count(colors[node]) for node in (7, 3, 0)] == [2, 1, len(colors) - 3]
    assert ax.figure.axes[1].get_ylabel() == "$fraud"


def test_categorical_color_by_has_legend_with_marker_colors(clique_model, ax):
    plot.communities(clique_model, color_by={5: "_rare", 1: "common", 9: "common"}, ax=ax)
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["common", "_rare", "missing"]
    legend_colors = [patch.get_facecolor()[:3] for patch in legend.get_patches()]
    assert_allclose(ax.collections[-1].get_facecolors()[[9, 5, 0], :3], legend_colors)


def test_named_community_is_drawn_beyond_max_communities(clique_model, ax):
    names = {clique_model.labels_[0]: "smallest"}
    plot.communities(clique_model, community_names=names, max_communities=2, ax=ax)
    assert "smallest (n=8)" in get_titles(ax)


def test_disk_of_unassigned_nodes_is_reduced(ax):
    network = nx.disjoint_union(nx.ring_of_cliques(4, 25), nx.empty_graph(50))
    plot.communities(ComE(8, random_state=0).fit(network), ax=ax)
    areas = np.square([disk.width for disk in ax.patches])
    assert get_titles(ax)[-1] == "none (n=50)"
    assert areas[-1] / areas.sum() < 0.05


def test_unused_labels_of_warm_start_are_not_counted(ax):
    network = nx.ring_of_cliques(6, 10)
    model = ComE(8, warm_start=True, random_state=0).fit(network)
    model.fit(network.subgraph(np.flatnonzero(model.labels_ != 0).tolist()))
    assert 0 not in model.labels_
    plot.communities(model, max_communities=3, ax=ax)
    assert "3 of 5 communities" in ax.get_xlabel()


def test_bipartite_color_by_colors_columns(ax):
    model = BiNE(8, random_state=0).fit(SOUTHERN_WOMEN)
    plot.bipartite(model, color_by={"E3": "dinner", "E9": "dinner"}, ax=ax)
    render_figure(ax)
    dinner_color = ax.get_legend().get_patches()[0].get_facecolor()[:3]
    is_dinner = np.isclose(ax.collections[1].get_facecolors()[:, :3], dinner_color).all(axis=1)
    assert model.column_ids_[is_dinner].tolist() == ["E3", "E9"]


def test_bipartite_layout_reflects_communities_and_degrees(ax):
    X, row_labels, column_labels = datasets.make_bipartite_communities(300, 200, 3, random_state=0)
    model = BiNE(16, random_state=0).fit(X)
    assert plot.bipartite(model, names=("users", "films"), ax=ax) is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["users", "films"]

    nearest_columns = cdist(get_positions(ax, 0), get_positions(ax, 1)).argmin(axis=1)
    assert np.mean(column_labels[nearest_columns] == row_labels) > 0.85
    column_degrees = X.sum(axis=0)
    assert np.corrcoef(ax.collections[1].get_sizes(), column_degrees)[0, 1] > 0.9

    annotated_columns = [int(text) for text in get_annotations(ax)]
    assert annotated_columns[0] == column_degrees.argmax()
    assert set(column_labels[annotated_columns]) == {0, 1, 2}


def test_landmark_layout_cluster_area_increases_with_size():
    # Kernel-level test: the two clusters need identical distributions, which no fit provides.
    rng = np.random.default_rng(0)

    def make_clusters(sizes):
        return np.repeat(np.eye(8)[:2], sizes, axis=0) + rng.normal(0, 0.1, (sum(sizes), 8))

    row_vectors = make_clusters([16_000, 4000])
    column_vectors = make_clusters([250, 250])
    positions = compute_landmark_layout(row_vectors, column_vectors, np.ones(500))
    large_cluster_area = positions[:16_000].std(axis=0).prod()
    small_cluster_area = positions[16_000:20_000].std(axis=0).prod()
    assert large_cluster_area > 2 * small_cluster_area


def test_bipartite_show_ids_accepts_both_sides(ax):
    model = BiNE(8, random_state=0).fit(SOUTHERN_WOMEN)
    plot.bipartite(model, show_ids=["E3", "Nora Fayette"], max_nodes=1, ax=ax)
    assert get_annotations(ax) == ["Nora Fayette", "E3"]
    expected_anchors = [tuple(get_positions(ax, side)[0]) for side in (0, 1)]
    assert [text.xy for text in ax.texts] == expected_anchors


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_components", [1, 2, 3, 8])
def test_bipartite_draws_all_edges_and_ids(n_components, ax):
    model = BiNE(n_components, random_state=0).fit(SOUTHERN_WOMEN)
    plot.bipartite(model, SOUTHERN_WOMEN, show_ids=True, ax=ax)
    render_figure(ax)
    assert [text.get_text() for text in ax.texts] == list(SOUTHERN_WOMEN)
    assert len(ax.collections[0].get_segments()) == SOUTHERN_WOMEN.number_of_edges()


def test_loss_curve_on_new_figure():
    plt.switch_backend("agg")
    model = BiNE(4, max_iter=3, random_state=0).fit(SOUTHERN_WOMEN)
    ax = plot.loss_curve(model, label="baseline")
    plt.close(ax.figure)
    assert_array_equal(ax.lines[0].get_xdata(), [1, 2, 3])
    assert_array_equal(ax.lines[0].get_ydata(), model.loss_curve_)
    assert ax.get_legend_handles_labels()[1] == ["baseline"]


def test_unfitted_model_raises(ax):
    with pytest.raises(NotFittedError):
        plot.communities(ComE(), ax=ax)
    assert not ax.has_data()


def test_wrong_estimator_type_raises(path_model, ax):
    with pytest.raises(TypeError, match="BiNE"):
        plot.bipartite(path_model, ax=ax)
    assert not ax.has_data()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"projection": "pca"}, "projection"),
        ({"show_ids": True}, "at most 1,000 nodes, got 1,001"),
        ({"show_ids": [5, "unknown"]}, "got 'unknown'"),
        ({"n_std": 0}, "n_std"),
        ({"color_by": [1, 2]}, r"color_by must be .* shape \(1001,\)"),
        ({"color_by": {"unknown": 1}}, "color_by has no row for 1,001 of"),
        ({"color_by": pd.DataFrame(np.ones((1001, 2)))}, "one column"),
        ({"community_names": {5000: "name"}}, "community_names .* got 5000"),
        ({"graph": np.ones((2, 1001))}, "shape"),
    ],
)
def test_invalid_argument_raises_before_drawing(path_model, ax, arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        plot.communities(path_model, ax=ax, **arguments)
    assert not ax.has_data()
