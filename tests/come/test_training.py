"""ComE's training loop, through the public API."""

import networkx as nx
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

from skembed import datasets


def compute_accuracy(embedding, classes):
    return cross_val_score(LogisticRegression(), embedding, classes, cv=3).mean()


def compute_relative_distance(embedding, reference):
    return np.linalg.norm(embedding - reference) / np.linalg.norm(reference)


@pytest.fixture(scope="module")
def small_world():
    """A slow-mixing graph, on which the prior is weak and SGD moves the vectors."""
    return nx.to_scipy_sparse_array(nx.watts_strogatz_graph(900, 6, 0.2, seed=0))


# O2 is the only term with a non-negligible step, so these fits change only if walks are trained.
WALKS_ONLY = {"n_components": 32, "alpha": 1e9, "beta": 0, "window": 3}


@pytest.fixture(scope="module")
def walks_only_embedding(make_come, small_world):
    return make_come(**WALKS_ONLY).fit_transform(small_world)


@pytest.mark.parametrize(
    "parameters",
    [
        {"window": 12},
        {"n_walks": 12},
        {"negative_weight": 0.5},
        {"learning_rate": 0.01},
        {"max_iter": 1},
    ],
    ids=str,
)
def test_parameter_changes_walk_training(make_come, small_world, walks_only_embedding, parameters):
    embedding = make_come(**WALKS_ONLY | parameters).fit_transform(small_world)
    assert compute_relative_distance(embedding, walks_only_embedding) > 0.02


def test_alpha_weights_walks_against_edges(make_come, small_world):
    def compute_window_effect(alpha):
        """Return how much the embedding depends on `window`, which affects only the walks."""
        # Both windows fill a batch with one walk, so the edge term is the same for both.
        short, long = (
            make_come(n_components=32, alpha=alpha, beta=0, window=window).fit_transform(
                small_world
            )
            for window in (6, 10)
        )
        return compute_relative_distance(short, long)

    assert compute_window_effect(0) == 0
    assert compute_window_effect(10) > 1.5 * compute_window_effect(0.1) > 0


def compute_mean_variance(model, adjacency):
    return model.set_params(n_communities=4).fit(adjacency).covariances_.mean()


def test_beta_reduces_community_variance(make_come, planted_partition):
    variances = [
        compute_mean_variance(make_come(beta=beta), planted_partition[0]) for beta in (0, 1, 1000)
    ]
    assert variances[0] > 1.05 * variances[1] > 2 * variances[2]


def test_community_variance_does_not_depend_on_max_iter(make_come, planted_partition):
    expected = compute_mean_variance(make_come(beta=1, max_iter=16), planted_partition[0])
    actual = compute_mean_variance(make_come(beta=1, max_iter=64), planted_partition[0])
    assert actual == pytest.approx(expected, rel=0.1)


@pytest.fixture(scope="module")
def noisy_graph():
    return datasets.make_communities(1500, 10, inside=0.55, random_state=0)


@pytest.fixture(scope="module")
def default_accuracy(make_come, noisy_graph):
    adjacency, classes = noisy_graph
    return compute_accuracy(make_come().fit_transform(adjacency), classes)


def test_beta_improves_few_shot_accuracy(make_come, noisy_graph):
    adjacency, classes = noisy_graph
    splits = StratifiedShuffleSplit(10, train_size=20, random_state=0)  # Two nodes per class.
    without_o3, with_o3 = (
        cross_val_score(LogisticRegression(), model.fit_transform(adjacency), classes, cv=splits)
        for model in (make_come(beta=0), make_come())
    )
    assert with_o3.mean() > without_o3.mean() + 0.01


@pytest.mark.parametrize(
    "parameters", [{"learning_rate": 0.6}, {"learning_rate": 5}, {"max_iter": 40}], ids=str
)
def test_more_training_keeps_accuracy(make_come, noisy_graph, default_accuracy, parameters):
    adjacency, classes = noisy_graph
    embedding = make_come(**parameters).fit_transform(adjacency)
    assert compute_accuracy(embedding, classes) > default_accuracy - 0.02


def test_auto_window_is_long_on_slow_mixing_graph(make_come):
    assert make_come(max_iter=1).fit(nx.grid_2d_graph(70, 70)).window_ == 12


def test_auto_window_is_short_on_fast_mixing_graph(make_come):
    assert make_come(max_iter=1).fit(nx.gnm_random_graph(500, 10_000, seed=0)).window_ <= 2


def test_integer_window_is_used(make_come):
    assert make_come(window=7).fit(nx.karate_club_graph()).window_ == 7


def test_embedding_separates_degree_classes(make_come):
    network = nx.barabasi_albert_graph(1000, 3, seed=0)
    is_hub = np.array([degree > 4 for _, degree in network.degree])
    assert compute_accuracy(make_come().fit_transform(network), is_hub) > 0.85


def test_embedding_separates_disassortative_classes(make_come):
    network = nx.stochastic_block_model([200] * 3, (0.05 - 0.045 * np.eye(3)).tolist(), seed=0)
    assert compute_accuracy(make_come().fit_transform(network), np.arange(600) // 200) > 0.85


@pytest.mark.parametrize(("n_components", "min_accuracy"), [(1, 0.5), (2, 0.75), (3, 0.9)])
def test_low_dimensional_embedding_keeps_communities(
    make_come, planted_partition, n_components, min_accuracy
):
    adjacency, classes = planted_partition
    model = make_come(n_components=n_components).fit(adjacency)
    assert adjusted_rand_score(classes, model.labels_) > 0.9
    assert compute_accuracy(model.embedding_, classes) > min_accuracy


def test_em_sees_updated_vectors_in_each_iteration(make_come, planted_partition, monkeypatch):
    """EM is scikit-learn's public GaussianMixture.fit, so its inputs are observable."""
    em_inputs = set()
    original_fit = GaussianMixture.fit

    def record_input(self, X):
        em_inputs.add(X.tobytes())
        return original_fit(self, X)

    monkeypatch.setattr(GaussianMixture, "fit", record_input)
    model = make_come(max_iter=3).fit(planted_partition[0])
    assert len(em_inputs) > model.n_iter_


def test_warm_start_rejects_changed_n_communities(make_come):
    network = nx.karate_club_graph()
    model = make_come(n_communities=2, warm_start=True).fit(network)
    with pytest.raises(ValueError, match="fitted 2 communities, got n_communities=3"):
        model.set_params(n_communities=3).fit(network)
    assert model.set_params(warm_start=False).fit(network).n_communities_ == 3
