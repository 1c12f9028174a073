"""Construction of objective terms, and the functions that run an SGD epoch on one."""

import numpy as np

from skembed._backend.primitives import Array, Backend
from skembed._embedding.sampling import SAMPLES_PER_BATCH, NegativeSampler, WalkSampler
from skembed._embedding.sgd import Term, train_rows
from skembed._utils.messages import ErrorMessage, Option

NO_KEYS = np.empty(0, dtype=np.uint64)
MIN_NEGATIVES_PER_BATCH = 4
MAX_WINDOW = SAMPLES_PER_BATCH - MIN_NEGATIVES_PER_BATCH
MAX_RELATIVE_LOSS = 20  # Training has diverged above this multiple of the loss of zero vectors.


def make_negative_sampler(pools: np.ndarray) -> NegativeSampler:
    """Make a sampler without LSH rejection, from the result of `sample_negative_pools`."""
    return NegativeSampler(pools, row_signatures=NO_KEYS, node_signatures=NO_KEYS)


def make_term(
    walks: WalkSampler,
    negatives: NegativeSampler,
    batches_per_row: np.ndarray,
    *,
    positive_scale: float | np.ndarray,
    negative_scale: float | np.ndarray,
    penalty: float | np.ndarray = 0.0,
    logit_bias: float = 0.0,
    gradient_limit: float = 0.0,
    row_keys: np.ndarray = NO_KEYS,
) -> Term:
    """Make a term of skip-gram with negative sampling.

    For a row with vector x, the loss of one batch is::

        positive_scale * (the weighted mean over context nodes c of −log σ(x · c + logit_bias))
        + negative_scale * (the mean over negative samples z of −log σ(−x · z − logit_bias))
        + penalty * ‖x‖² / 2

    As in word2vec, the weight of a context node decreases linearly with its distance on the walk.

    Parameters
    ----------
    walks : WalkSampler
        The sampler of context nodes.
    negatives : NegativeSampler
        The sampler of negative samples.
    batches_per_row : integer array of shape (n_rows,)
        The number of batches of each row in one epoch.
    positive_scale, negative_scale, penalty : float or array of shape (n_rows,)
        The coefficients of the loss.
    logit_bias : float
        The logit bias.
    gradient_limit : float
        The clipping threshold of `logistic.apply_gradient_step`, or 0 for no clipping.
    row_keys : uint64 array of shape (n_rows,), optional
        The key of each row's random stream, such as `compute_row_keys` returns. By default, the
        row index is the key.

    Returns
    -------
    Term
        The term, with its arrays on the host, apart from any in `walks` and `negatives`.
    """
    context_weights = np.repeat(np.arange(walks.window, 0, -1), walks.walks_per_batch)
    n_positives = len(context_weights)
    n_negatives = SAMPLES_PER_BATCH - n_positives
    slot_weights = np.full((1, SAMPLES_PER_BATCH), -1 / n_negatives, dtype=np.float32)
    slot_weights[0, :n_positives] = context_weights / context_weights.sum()

    n_rows = len(batches_per_row)
    batch_indptr = np.zeros(n_rows + 1, dtype=np.int64)
    np.cumsum(batches_per_row, out=batch_indptr[1:])

    row_coefficients = np.empty((n_rows, 3), dtype=np.float32)
    row_coefficients[:, 0] = positive_scale
    row_coefficients[:, 1] = negative_scale
    row_coefficients[:, 2] = penalty

    positive_total, negative_total, _ = np.einsum("i,ij->j", batches_per_row, row_coefficients)
    positive_loss = positive_total * np.logaddexp(0, -logit_bias)
    negative_loss = negative_total * np.logaddexp(0, logit_bias)
    return Term(
        walks=walks,
        negatives=negatives,
        slot_weights=slot_weights,
        batch_indptr=batch_indptr,
        row_coefficients=row_coefficients,
        row_keys=row_keys,
        logit_bias=np.float32(logit_bias),
        gradient_limit=np.float32(gradient_limit),
        loss_at_zero=float(positive_loss + negative_loss),
    )


def run_sgd_epoch(
    backend: Backend, table: Array, frozen: Array, term: Term, seed: int, learning_rate: float
) -> float:
    """Update `table` in place by one SGD epoch of `term`, with samples from `frozen`.

    `table` and `frozen` are distinct embedding tables of equal width. `table` and `term` must be
    on the device. Returns the total loss of the epoch, without the L2 penalty.
    """
    n_rows = len(table) - 1
    losses = backend.xp.zeros(n_rows, dtype=np.float32)
    backend.launch_kernel(
        train_rows,
        n_rows,
        table.shape[1],
        table,
        backend.to_device(frozen),
        term,
        np.uint64(seed),
        np.float32(learning_rate),
        losses,
        cost=SAMPLES_PER_BATCH,
        indptr=term.batch_indptr,
    )
    return float(losses.sum(dtype=np.float64))


def run_training_epoch(
    backend: Backend,
    table: Array,
    frozen: Array,
    term: Term,
    learning_rate: float,
    rng: np.random.Generator,
) -> float:
    """Call `run_sgd_epoch` with a seed from `rng`, and return the loss relative to zero vectors.

    Raises `ValueError` if the relative loss is NaN or exceeds MAX_RELATIVE_LOSS.
    """
    seed = int(rng.integers(2**64, dtype=np.uint64))
    loss = run_sgd_epoch(backend, table, frozen, term, seed, learning_rate)
    relative_loss = loss / max(term.loss_at_zero, 1e-30)
    if np.isnan(relative_loss) or relative_loss > MAX_RELATIVE_LOSS:
        raise ValueError(
            ErrorMessage(
                f"Training diverged: expected a loss of at most {MAX_RELATIVE_LOSS} times that of "
                f"zero vectors, got {relative_loss:.3g} times. Lower ",
                Option("learning_rate"),
                ".",
            )
        )
    return relative_loss
