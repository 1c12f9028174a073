"""Access to the samples that the SGD kernel draws."""

import numpy as np

from skembed._backend.kernels import Workspace
from skembed._embedding.sampling import SAMPLES_PER_BATCH
from skembed._embedding.sgd import sample_batches
from skembed._utils.jit import kernel


@kernel
def _sample_all_batches(term, seed, padding_row, workspace):
    sample_batches(term, seed, 0, len(workspace.batch_rows), padding_row, workspace)


def sample_epoch(term, seed, padding_row):
    """Return the node indices that one epoch samples, of shape (n_batches, SAMPLES_PER_BATCH)."""
    batches_per_row = np.diff(term.batch_indptr)
    n_batches = batches_per_row.sum()
    workspace = Workspace(
        batch_rows=np.repeat(np.arange(len(batches_per_row), dtype=np.int32), batches_per_row),
        batch_keys=np.empty(n_batches, dtype=np.uint64),
        batch_edges=np.empty(n_batches, dtype=np.int64),
        sample_indices=np.empty(n_batches * SAMPLES_PER_BATCH, dtype=np.int32),
        vector=np.empty((2, 0), dtype=np.float32),
        static_width=(),
    )
    _sample_all_batches(term, np.uint64(seed), padding_row, workspace)
    return workspace.sample_indices.reshape(n_batches, SAMPLES_PER_BATCH)
