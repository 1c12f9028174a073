"""Migration of a BiNE model from file format 1, through format 2.

Version 0.1.0 also folded in by SGD with negative sampling, so the record reproduces its seeds,
learning rates and negative sample pools. The numeric literals are constants of that version, and
the string keys are part of formats 1 and 2.
"""

from typing import Any

import numpy as np

from skembed._backend.primitives import round_up_dimensions
from skembed._bine import BiNE
from skembed._bine.model import COLUMNS, ROWS, FittedState
from skembed._bine.score_terms import LATENT_FACTORS, POPULARITY
from skembed._embedding.row_hashing import compute_hashes
from skembed._io.models.version_2 import bine as version_2

N_SCORE_TERMS = 4
N_DEGREES = 1024
N_FOLD_IN_EPOCHS = 16
POPULARITY_SCALE = 0.68


def migrate_estimator(estimator: BiNE, state: dict[str, Any]) -> None:
    """Set the model record of `estimator`, and the attributes that format 1 does not store.

    `state` is the decoded `_model` tree. `estimator` must already have its stored attributes.
    """
    settings, sides = state["settings"], state["sides"]

    def stack_sides(key: str) -> np.ndarray:
        return np.array([side[key] for side in sides])

    indptr, indices = sides[ROWS]["graph"]["starts"], sides[ROWS]["graph"]["nodes"]
    n_columns, n_components = estimator.column_embedding_.shape
    n_dimensions = round_up_dimensions(n_components)
    edges_per_batch = 2 if len(indices) < 20 * (len(indptr) + n_columns + 1) else 4
    epochs = np.arange(N_FOLD_IN_EPOCHS)
    learning_rates = 0.75 * settings["learning_rate"] * (1 - epochs / N_FOLD_IN_EPOCHS) ** 2
    mean_strengths = stack_sides("mean_strength")
    hub_exponents = np.array([0, 0.14])

    version_2_state = {
        "least_weight": 0.0,
        "weight_unit": state["scale"]["unit"],
        "weight_power": 1.0,
        "weight_mean": state["scale"]["mean"],
        "noise_pools": stack_sides("non_edge_pools"),
        "noise_scales": mean_strengths / stack_sides("mean_noise"),
        "noise_exponents": stack_sides("noise_exponent"),
        "penalty_scales": settings["regularization"] / (3 * mean_strengths) ** hub_exponents,
        "penalty_exponents": 1 + hub_exponents,
        "negative_weight": settings["negative_weight"],
        "offset": float(-1.25 * np.log(settings["negative_weight"])),
        # Fold-in started from zero vectors.
        "start_maps": np.zeros((2, n_dimensions, n_dimensions), dtype=np.float32),
        "start_lengths": np.zeros((2, N_DEGREES), dtype=np.float32),
        "edges_a_batch": edges_per_batch,
        "batch_range": np.array([1, 256 // edges_per_batch], dtype=np.int64),
        "batch_load": 3.6,
        "gradient_limit": 5.0,
        "fold_in_steps": np.outer(stack_sides("link_share"), learning_rates),
        "fold_in_seeds": compute_hashes(np.uint64(settings["seed"]), 2 * epochs + 1),
        "row_table": state["vectors"][ROWS],
        "column_table": state["vectors"][COLUMNS],
        "extra_votes": 0.0,
        "factors": _make_term_weights(state["popularity_prior"]),
        "projections": _make_projections(n_dimensions, n_components),
        "edge_starts": indptr,
        "edge_columns": indices,
        "edge_pulls": np.ones(len(indices), dtype=np.float32),
        "path_starts": np.zeros(n_columns + 1, np.int64),
        "path_columns": indices[:0],
        "path_chances": np.empty(0, np.float32),
    }
    version_2.migrate_estimator(estimator, version_2_state)
    model = estimator._model
    estimator._set_fitted_state(
        FittedState(model, estimator.embedding_, estimator.column_embedding_),
        model.history.count_column_edges(),
    )


def _make_term_weights(popularity_prior: float) -> np.ndarray:
    """Return format 2's term weights, which shrink the latent factors of low-degree nodes."""
    degrees = np.arange(N_DEGREES)
    pseudocounts = np.array([[1], [4]]) * popularity_prior
    term_weights = np.zeros((2, N_DEGREES, N_SCORE_TERMS), dtype=np.float32)
    term_weights[..., LATENT_FACTORS] = degrees / (degrees + pseudocounts + 1e-9)
    term_weights[..., POPULARITY] = POPULARITY_SCALE
    return term_weights


def _make_projections(n_dimensions: int, n_components: int) -> np.ndarray:
    """Return format 2's projections: the identity on the latent factors, then popularity."""
    projections = np.zeros((2, n_dimensions + 2, n_components), dtype=np.float32)
    projections[:, : n_components - 1, :-1] = np.eye(n_components - 1)
    projections[ROWS, -2, -1] = 1 / POPULARITY_SCALE
    projections[COLUMNS, -1, -1] = POPULARITY_SCALE
    return projections
