"""The term O1 of one node, and the settings of its minimization by SGD."""

from typing import NamedTuple, Self

import numpy as np

from skembed._backend.primitives import Backend, round_up_dimensions
from skembed._bine.edges import Edges
from skembed._bine.minhash import compute_stream_keys
from skembed._bine.score_terms import N_DEGREES
from skembed._embedding.alias import build_alias_table
from skembed._embedding.sampling import (
    MAX_LSH_ATTEMPTS,
    N_POOLS,
    POOL_SIZE,
    SAMPLES_PER_BATCH,
    WalkSampler,
)
from skembed._embedding.sgd import Term
from skembed._embedding.terms import make_negative_sampler, make_term
from skembed._utils.records import check_array, check_field

NOISE_EXPONENT = 0.7  # Negative samples are drawn in proportion to strength ** NOISE_EXPONENT.
LOGIT_BIAS_FACTOR = 1.4  # The logit bias is -LOGIT_BIAS_FACTOR * log(negative_weight).
EDGES_PER_BATCH = 4
BATCH_COUNT_RANGE = 2, 256
MAX_BATCH_WEIGHT = 1.2
GRADIENT_LIMIT = 5.0  # Without clipping, one batch of heavily weighted negatives can diverge.
FOLD_IN_SCHEDULE = 0.28, 0.2, 0.1  # One multiple of `learning_rate` per epoch.
N_TEMPORARY_ARRAYS = 8  # Per node, in the computation of its batches.
POOL_LENGTH = POOL_SIZE + SAMPLES_PER_BATCH * MAX_LSH_ATTEMPTS


class LinkLoss(NamedTuple):
    """The definition of O1, and of the fold-in that minimizes it.

    A leading axis of length 2 is indexed by side. n_dimensions is the width of the embedding
    tables: `n_components`, rounded up.
    """

    # A node of strength s has noise_scale * s ** noise_exponent negative samples, and the L2
    # penalty penalty_scale * s ** penalty_exponent.
    negative_sample_pools: np.ndarray  # (2, N_POOLS, POOL_LENGTH): node indices of that side.
    noise_scales: np.ndarray  # (2,)
    noise_exponents: np.ndarray  # (2,)
    penalty_scales: np.ndarray  # (2,)
    penalty_exponents: np.ndarray  # (2,)
    negative_weight: float
    logit_bias: float

    edges_per_batch: int
    batch_count_range: np.ndarray  # The minimum and maximum number of batches per node and epoch.
    max_batch_weight: float  # The maximum total weight of a batch's edges and negative samples.
    gradient_limit: float

    # Fold-in starts from (the neighbors' mean) @ inverse_hessian, scaled to the initial norm for
    # the node's degree. The last norm applies to all higher degrees.
    inverse_hessians: np.ndarray  # (2, n_dimensions, n_dimensions)
    initial_norms: np.ndarray  # (2, n_degrees)
    fold_in_learning_rates: np.ndarray  # (2, n_epochs)
    fold_in_seeds: np.ndarray  # (n_epochs,)

    @classmethod
    def from_parameters(
        cls,
        n_components: int,
        negative_weight: float,
        regularization: float,
        learning_rates: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Return a record with zeros in the fields that `Objective` derives from a graph.

        `learning_rates` holds the learning rate of O1 for each side.
        """
        n_dimensions = round_up_dimensions(n_components)
        return cls(
            negative_sample_pools=np.zeros((2, N_POOLS, POOL_LENGTH), dtype=np.int32),
            noise_scales=np.zeros(2),
            noise_exponents=np.full(2, NOISE_EXPONENT),
            penalty_scales=np.full(2, float(regularization)),
            penalty_exponents=np.ones(2),
            negative_weight=float(negative_weight),
            logit_bias=float(-LOGIT_BIAS_FACTOR * np.log(negative_weight)),
            edges_per_batch=EDGES_PER_BATCH,
            batch_count_range=np.array(BATCH_COUNT_RANGE, dtype=np.int64),
            max_batch_weight=MAX_BATCH_WEIGHT,
            gradient_limit=GRADIENT_LIMIT,
            inverse_hessians=np.zeros((2, n_dimensions, n_dimensions), dtype=np.float32),
            initial_norms=np.zeros((2, N_DEGREES), dtype=np.float32),
            fold_in_learning_rates=np.outer(learning_rates, FOLD_IN_SCHEDULE),
            fold_in_seeds=rng.integers(2**64, size=len(FOLD_IN_SCHEDULE), dtype=np.uint64),
        )

    def make_term(self, backend: Backend, edges: Edges, side: int) -> Term:
        """Return O1 for the nodes of `edges`, on the device."""
        strengths, degrees = edges.strengths, edges.degrees
        n_batches, scales = np.empty_like(degrees), np.empty((3, len(degrees)), dtype=np.float32)

        def compute_chunk(chunk: slice) -> None:
            n_batches[chunk], scales[:, chunk] = self._compute_batches(
                degrees[chunk], strengths[chunk], side
            )

        backend.host.run_row_chunks(compute_chunk, len(degrees), N_TEMPORARY_ARRAYS)
        alias_table = build_alias_table(backend, edges.graph)
        term = make_term(
            WalkSampler(alias_table, alias_table, alias_table, self.edges_per_batch, window=1),
            make_negative_sampler(self.negative_sample_pools[1 - side]),
            n_batches,
            positive_scale=scales[0],
            negative_scale=scales[1],
            penalty=scales[2],
            logit_bias=self.logit_bias,
            gradient_limit=self.gradient_limit,
            row_keys=compute_stream_keys(backend, edges.graph),
        )
        return backend.to_device(term)

    def _compute_batches(
        self, degrees: np.ndarray, strengths: np.ndarray, side: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's number of batches, and their scales, of shape (3, n_nodes).

        The scales are those of the positive samples, the negative samples and the L2 penalty.
        """
        n_batches = (degrees + (self.edges_per_batch - 1)) // self.edges_per_batch
        n_batches = n_batches.clip(*self.batch_count_range) * (degrees > 0)
        n_negatives = self.noise_scales[side] * strengths ** self.noise_exponents[side]
        penalties = self.penalty_scales[side] * strengths ** self.penalty_exponents[side]
        # Each batch carries an equal fraction of the node's loss, capped to keep SGD stable.
        min_divisors = (strengths + n_negatives) / self.max_batch_weight
        fractions = 1 / np.maximum(np.maximum(n_batches, 1), min_divisors)
        return n_batches, fractions * [strengths, n_negatives * self.negative_weight, penalties]

    def check_fields(self, shape: tuple[int, int], n_dimensions: int) -> None:
        """Raise a ValueError if a field has an invalid dtype, shape or index."""
        n_epochs, n_degrees = self.fold_in_seeds.size, max(self.initial_norms.size // 2, 1)
        expected_arrays: dict[str, tuple[type, tuple[int, ...]]] = {
            "negative_sample_pools": (np.int32, (2, N_POOLS, POOL_LENGTH)),
            "noise_scales": (np.float64, (2,)),
            "noise_exponents": (np.float64, (2,)),
            "penalty_scales": (np.float64, (2,)),
            "penalty_exponents": (np.float64, (2,)),
            "batch_count_range": (np.int64, (2,)),
            "inverse_hessians": (np.float32, (2, n_dimensions, n_dimensions)),
            "initial_norms": (np.float32, (2, n_degrees)),
            "fold_in_learning_rates": (np.float64, (2, n_epochs)),
            "fold_in_seeds": (np.uint64, (n_epochs,)),
        }
        for name, (dtype, expected_shape) in expected_arrays.items():
            check_array(name, getattr(self, name), dtype, *expected_shape)
        for pools, n_nodes in zip(self.negative_sample_pools, shape, strict=True):
            check_array(
                "negative_sample_pools", pools, np.int32, *pools.shape, value_range=(0, n_nodes)
            )
        min_batches, max_batches = self.batch_count_range
        check_field("batch_count_range", 1 <= min_batches <= max_batches < 2**31)
        check_field("edges_per_batch", self.edges_per_batch in range(1, SAMPLES_PER_BATCH))
        check_field("max_batch_weight", self.max_batch_weight > 0)
