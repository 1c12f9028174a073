"""Conversion of scikit-learn's `random_state` parameter to a NumPy `Generator`."""

import numpy as np
from sklearn.utils import check_random_state

Seed = int | np.random.RandomState | np.random.Generator | None


def as_generator(random_state: Seed) -> np.random.Generator:
    """Return a new generator seeded from `random_state`, which advances if it is a generator."""
    if isinstance(random_state, np.random.Generator):
        entropy = random_state.integers(2**31 - 1, size=4)
    else:
        entropy = check_random_state(random_state).randint(2**31 - 1, size=4)
    return np.random.default_rng(entropy)
