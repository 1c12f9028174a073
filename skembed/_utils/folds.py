"""Detection of unshuffled cross-validation folds, which hold out whole communities."""

import warnings

import numpy as np

_MIN_HELD_OUT_ROWS = 10  # The typical degree of fewer rows is too noisy to compare.
_MIN_DEGREE_RATIO = 0.6  # Typical degree of the held-out rows over that of the training rows.


def warn_if_unshuffled(held_out_degrees: np.ndarray, training_degree: float) -> None:
    """Warn if held-out rows have far fewer edges to the fitted graph than training rows do.

    `held_out_degrees`, of shape (n_rows,), counts each held-out row's edges to fitted nodes.
    `training_degree` is `compute_typical_degree` of the training rows.
    """
    if len(held_out_degrees) < _MIN_HELD_OUT_ROWS:
        return
    held_out_degree = compute_typical_degree(held_out_degrees)
    if held_out_degree < _MIN_DEGREE_RATIO * training_degree:
        warnings.warn(
            "These rows have far fewer edges to the fitted graph than the training rows (typical "
            f"degree {held_out_degree:.1f} versus {training_degree:.1f}), so whole communities "
            "were probably excluded from training. Shuffle the folds, as in "
            "cv=KFold(shuffle=True, random_state=0).",
            stacklevel=4,
        )


def compute_typical_degree(degrees: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the weighted geometric mean of `degrees + 1`, minus 1, which is robust to hubs."""
    return float(np.expm1(np.average(np.log1p(degrees), weights=weights)))
