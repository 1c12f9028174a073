"""Hashes of the nodes' neighbor sets: random keys, and MinHash signatures for LSH."""

import numpy as np

from skembed._backend.accumulator import LabelAccumulator
from skembed._backend.kernels import Workspace
from skembed._backend.primitives import Array, Backend
from skembed._backend.simd import get_lane_range
from skembed._bine.sparse_ops import SCALAR_COST
from skembed._embedding.counter_rng import draw_uint64
from skembed._graph.csr import CsrArrays
from skembed._utils.jit import kernel

N_BANDS = 4  # Of 16 bits each.


def compute_minhash_signatures(backend: Backend, graph: CsrArrays, seed: int) -> Array:
    """Return a uint64 per row of `graph` that packs four 16-bit MinHash values, in O(n_edges).

    Two rows whose neighbor sets have Jaccard similarity J agree in each band with probability J.
    """
    return _hash_rows(backend, graph, seed, N_BANDS)


def compute_stream_keys(backend: Backend, graph: CsrArrays) -> Array:
    """Return the result of `row_hashing.compute_row_keys` for `graph`, which is on the device."""
    return _hash_rows(backend, graph, 0, 0)


def _hash_rows(backend: Backend, graph: CsrArrays, seed: int, n_bands: int) -> Array:
    hashes = backend.xp.empty(len(graph.indptr) - 1, dtype=np.uint64)
    arguments = graph, np.uint64(seed), n_bands, hashes
    cost = 2 * SCALAR_COST * max(n_bands, 1)
    backend.launch_graph_kernel(_fill_hashes, graph.indptr, 0, *arguments, cost=cost)
    return backend.to_device(hashes)


@kernel
def _fill_hashes(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    graph: CsrArrays,
    seed: np.uint64,
    n_bands: int,
    hashes: np.ndarray,
) -> None:
    """Write each row's signature, or if `n_bands` is 0, the sum of its neighbors' hashes."""
    for offset in get_lane_range(stop - start):
        row = start + offset
        signature = total = np.uint64(0)
        for band in range(max(n_bands, 1)):
            band_key = draw_uint64(seed, band) if n_bands else seed
            min_hash = ~np.uint64(0)
            for edge in range(np.uint64(graph.indptr[row]), np.uint64(graph.indptr[row + 1])):
                edge_hash = draw_uint64(band_key, graph.indices[edge])
                min_hash = min(min_hash, edge_hash)
                total += edge_hash
            signature = (signature << np.uint64(16)) | (min_hash & np.uint64(0xFFFF))
        hashes[row] = signature if n_bands else total
