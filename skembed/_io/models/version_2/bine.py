"""Migration of a format-2 BiNE to the current model record.

The string keys are part of format 2.
"""

from typing import Any

import numpy as np

from skembed._bine import BiNE
from skembed._bine.history import History
from skembed._bine.link_loss import LinkLoss
from skembed._bine.model import BiNEModel
from skembed._bine.paths import make_empty_table
from skembed._bine.popularity import compute_column_terms, compute_popularity
from skembed._bine.score_terms import SCORE_TERMS, LinearRanker
from skembed._bine.weights import WeightScale
from skembed._graph.csr import CsrArrays


def migrate_estimator(estimator: BiNE, state: dict[str, Any]) -> None:
    """Set the model record from `state`.

    Format 2 has the first four score terms, no trend, and no walk terms in the fold-in.
    """
    n_columns, row_ids = estimator.n_features_in_, estimator.row_ids_
    min_rating, weight_unit = state["least_weight"], state["weight_unit"]
    weight_scale = WeightScale(
        min_rating,
        weight_unit,
        weight_exponent=state["weight_power"],
        typical_weight=max(weight_unit, min_rating),
        duplicates="last" if min_rating else "sum",
        mean_confidence=state["weight_mean"],
    )
    history = _make_history(state, weight_scale, n_columns)
    popularity = compute_popularity(
        history.get_edge_matrix().T.tocsr(), np.diff(history.indptr), state["extra_votes"]
    )
    paths = CsrArrays(state["path_starts"], state["path_columns"], state["path_chances"])
    n_new_terms = len(SCORE_TERMS) - state["factors"].shape[2]
    estimator.half_life_ = None
    estimator._model = BiNEModel(
        history=history,
        has_shared_nodes=row_ids is not None and row_ids is estimator.column_ids_,
        weight_scale=weight_scale,
        link_loss=_make_link_loss(state),
        walk_loss=None,
        tables=(state["row_table"], state["column_table"]),
        attribute_regressions=(None, None),
        low_degree_boost=state["extra_votes"],
        trend=None,
        ranker=LinearRanker(
            np.pad(state["factors"], ((0, 0), (0, 0), (0, n_new_terms))),
            compute_column_terms(popularity, None),
            (paths, make_empty_table(n_columns)),
        ),
        projections=np.pad(state["projections"], ((0, 0), (0, 1), (0, 0))),
        column_staleness=np.zeros(n_columns, dtype=np.float32),
    )


def _make_history(state: dict[str, Any], weight_scale: WeightScale, n_columns: int) -> History:
    """Return the training graph. Its input weights are estimated from the confidence weights."""
    confidences = state["edge_pulls"]
    weights = weight_scale.weight_unit * (np.exp2(confidences, dtype=np.float64) - 1)
    weights = np.where(confidences > 0, np.maximum(weights, weight_scale.min_positive_rating), 0)
    history = History(n_columns, state["edge_starts"], state["edge_columns"], weights, confidences)
    # scipy does not check the indices of a matrix before it uses them.
    history.check_fields(len(state["row_table"]) - 1, n_columns, has_times=False)
    return history


def _make_link_loss(state: dict[str, Any]) -> LinkLoss:
    return LinkLoss(
        negative_sample_pools=state["noise_pools"],
        noise_scales=state["noise_scales"],
        noise_exponents=state["noise_exponents"],
        penalty_scales=state["penalty_scales"],
        penalty_exponents=state["penalty_exponents"],
        negative_weight=state["negative_weight"],
        logit_bias=state["offset"],
        edges_per_batch=state["edges_a_batch"],
        batch_count_range=state["batch_range"],
        max_batch_weight=state["batch_load"],
        gradient_limit=state["gradient_limit"],
        inverse_hessians=state["start_maps"],
        initial_norms=state["start_lengths"],
        fold_in_learning_rates=state["fold_in_steps"],
        fold_in_seeds=state["fold_in_seeds"],
    )
