"""The effect of the walk terms O2 and O3 on the fitted vectors.

On a cycle, O1 leaves nodes that are several steps apart uncorrelated. Only the walk terms, for
which those nodes are contexts, make their vectors similar.
"""

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from skembed import BiNE

N_NODES = 300  # Per side. Row i is linked to the columns i and i + 1.
CYCLE = np.eye(N_NODES) + np.roll(np.eye(N_NODES), 1, axis=1)
BICLIQUES = np.kron(np.eye(4), np.ones((40, 40)))


@pytest.fixture(scope="module")
def fit_model(device):
    def fit(X, **parameters):
        model = BiNE(32, min_walks=8, regularization=0.1, max_iter=60, device=device)
        return model.set_params(random_state=0, **parameters).fit(X)

    return fit


@pytest.fixture(scope="module")
def compute_cycle_similarity(fit_model):
    """A function that fits the cycle, and returns the mean cosine of nodes four steps apart."""

    def compute(attribute="embedding_", **parameters):
        model = fit_model(CYCLE, **{"window": 12, "stop_probability": 0} | parameters)
        similarities = cosine_similarity(getattr(model, attribute)[:, :-1])
        return np.diagonal(similarities, offset=4).mean()

    return compute


def test_alpha_increases_similarity_of_rows_within_window(compute_cycle_similarity):
    none, low, high = (compute_cycle_similarity(alpha=alpha, beta=0) for alpha in (0, 0.1, 9))
    assert abs(none) < 0.06
    assert low > none + 0.1
    assert high > low + 0.2


def test_beta_increases_similarity_of_columns_within_window(compute_cycle_similarity):
    none, low, high = (
        compute_cycle_similarity("column_embedding_", alpha=0, beta=beta) for beta in (0, 0.1, 9)
    )
    assert abs(none) < 0.06
    assert low > none + 0.03
    assert high > low + 0.1


def test_alpha_affects_rows_more_than_beta_does(compute_cycle_similarity):
    with_alpha = compute_cycle_similarity(alpha=9, beta=0)
    with_beta = compute_cycle_similarity(alpha=0, beta=9)
    assert with_alpha > with_beta + 0.1


def test_gamma_decreases_effect_of_walks(compute_cycle_similarity):
    low, high = (compute_cycle_similarity(alpha=1, beta=1, gamma=gamma) for gamma in (0.1, 10))
    assert low > high + 0.2


@pytest.mark.parametrize("parameters", [{"window": 1}, {"stop_probability": 1}], ids=str)
def test_short_walks_decrease_similarity_of_distant_rows(compute_cycle_similarity, parameters):
    long_walks = compute_cycle_similarity(alpha=9, beta=0)
    short_walks = compute_cycle_similarity(alpha=9, beta=0, **parameters)
    assert long_walks > short_walks + 0.2


@pytest.fixture(scope="module")
def biclique_models(fit_model):
    """A model per sampling method, on a graph where a quarter of all node pairs are equivalent."""
    return {
        method: fit_model(BICLIQUES, alpha=9, beta=9, negative_sampling=method)
        for method in ("lsh", "frequency")
    }


def test_lsh_negative_sampling_separates_bicliques_further(biclique_models):
    between_bicliques = {
        method: cosine_similarity(model.embedding_[:, :-1])[BICLIQUES == 0].mean()
        for method, model in biclique_models.items()
    }
    assert between_bicliques["lsh"] < between_bicliques["frequency"] - 0.1


def test_lsh_negative_sampling_removes_loss_from_equivalent_nodes(biclique_models):
    lsh_loss, frequency_loss = (biclique_models[m].loss_curve_[-1] for m in ("lsh", "frequency"))
    assert lsh_loss < 0.5 * frequency_loss


def test_zero_gamma_does_not_train_link_term(fit_model):
    expected = fit_model(CYCLE, gamma=0, max_iter=6)
    actual = fit_model(CYCLE, gamma=0, max_iter=6, negative_weight=1, regularization=5)
    assert (actual.embedding_ == expected.embedding_).all()
    assert (actual.column_embedding_ == expected.column_embedding_).all()


def test_fold_in_includes_walk_term(fit_model):
    # With gamma=0, the walk term is the only one that can change the initial norm, which depends
    # only on the degree. Every node of the cycle has degree 2.
    model = fit_model(CYCLE, gamma=0, max_iter=6)
    norms = np.linalg.norm(model.transform_columns(CYCLE.T)[:, :-1], axis=1)
    assert norms.std() > 0.01 * norms.mean()
