"""A counter-based random number generator.

A value is a pure function of a key and a counter, so it does not depend on the order in which
threads run. `sample_index` and `sample_bernoulli` read disjoint bits, so one value can serve both.

References
----------
G. L. Steele, D. Lea and C. H. Flood, "Fast splittable pseudorandom number generators", OOPSLA 2014.
"""

import numpy as np

from skembed._utils.jit import inline

_HALF_WIDTH = np.uint64(32)
_LOW_HALF_MASK = np.uint64(0xFFFFFFFF)


@inline
def draw_uint64(key: np.uint64, counter: int) -> np.uint64:
    """Return the value at index `counter` of the SplitMix64 stream with the seed `key`."""
    state = key + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inline
def sample_index(random_bits: np.uint64, n_values: int) -> np.uint64:
    """Map the high 32 of `random_bits` to an integer in `range(n_values)`, for n_values < 2**32."""
    return ((random_bits >> _HALF_WIDTH) * np.uint64(n_values)) >> _HALF_WIDTH


@inline
def sample_bernoulli(random_bits: np.uint64, probability: float) -> bool:
    """Map the low 32 of `random_bits` to True with `probability`, and otherwise to False."""
    uniform_integer = np.int64(random_bits & _LOW_HALF_MASK) >> 8  # 24 bits are exact in float32.
    return bool(np.float32(uniform_integer) < probability * np.float32(2**24))
