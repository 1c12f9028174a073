"""Nearest-neighbor search by cosine similarity, and conversion of rankings to DataFrames."""

from collections.abc import Callable
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from skembed._backend.cpu import CpuBackend
from skembed._backend.primitives import Array, Backend
from skembed._graph.csr import normalize_rows
from skembed._graph.ids import IdIndex, Ids
from skembed._graph.indices import Nodes, as_query_ids, find_node_indices, get_node_ids
from skembed._utils.array_cache import get_cached
from skembed._utils.extras import import_extra
from skembed._utils.resources import check_memory

if TYPE_CHECKING:
    from pandas import DataFrame, Index

# Every chunk of queries reads all candidate vectors, so ranking enlarges the back end's chunks by
# this factor.
RANKING_CHUNK_FACTOR = 4
# The similarity to a node is multiplied by degree / (degree + SIMILARITY_SHRINKAGE), because the
# vector of a low-degree node is noisy.
SIMILARITY_SHRINKAGE = 3
# A leaf's vector has the direction of its hub's, although their neighborhoods hardly overlap. The
# similarity to a node of lower degree is divided by 1 + (log(degree ratio) / LOG_DEGREE_SCALE)².
LOG_DEGREE_SCALE = 3
BYTES_PER_RANKED_NODE = 12  # An int64 index and a float32 score.


def get_cached_matmul(
    backend: Backend,
    vectors: np.ndarray,
    preprocess: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Callable[[Array], Array]:
    """Return a function that computes `queries @ preprocess(vectors).T` on `backend`.

    Preparing the product takes longer than one query, so on the CPU the function is cached if
    `vectors` is read-only. `vectors` and the name of `preprocess` must determine the preprocessing.
    """
    if not isinstance(backend, CpuBackend):
        return backend.prepare_matmul(preprocess(vectors).T)
    # The cached function outlives `backend`, so it uses a back end without a thread pool.
    return get_cached(
        vectors, preprocess.__name__, lambda: CpuBackend(1).prepare_matmul(preprocess(vectors).T)
    )


def check_top_k(n: int, n_queries: int, n_candidates: int) -> int:
    """Validate the requested ranking length `n`, and return `min(n, n_candidates)`.

    Raises `MemoryError` if `n_queries` rankings of that length do not fit in memory.
    """
    n = min(check_scalar(n, "n", Integral, min_val=1), n_candidates)
    required_bytes = float(BYTES_PER_RANKED_NODE) * n_queries * n
    check_memory(required_bytes, f"Ranking {n:,} nodes for {n_queries:,} rows", "Lower n.")
    return n


def make_ranking_table(
    query_ids: np.ndarray,
    top_indices: np.ndarray,
    top_scores: np.ndarray,
    candidate_ids: Ids,
    column_name: str,
) -> "DataFrame":
    """Convert rankings to a DataFrame with the columns "id", "rank", `column_name` and "score".

    `query_ids` has shape (n_queries,). `top_indices` and `top_scores` have shape (n_queries, k).
    `top_indices` indexes `candidate_ids`, and its entries of -1 are omitted. Ranks start at 1.
    """
    queries, ranks = np.nonzero(top_indices >= 0)
    candidates = get_node_ids(top_indices[queries, ranks], candidate_ids)
    columns = query_ids[queries], ranks + 1, candidates, top_scores[queries, ranks]
    # Building an index of strings takes half the time of the constructor, so it is cached.
    table = import_extra("pandas", "pandas").DataFrame(dict(enumerate(columns)), copy=False)
    table.columns = _make_column_index("id", "rank", column_name, "score").view()
    return table


@cache
def _make_column_index(*names: str) -> "Index":
    return import_extra("pandas", "pandas").Index(names)


def make_excluded_mask(
    allow: Nodes | None, block: Nodes | None, ids: Ids, n_nodes: int, axis_name: str
) -> np.ndarray | None:
    """Return the (n_nodes,) mask of the nodes that are in `block` or not in `allow`.

    Unknown ids are ignored. The result is None if both filters are None.
    """
    if allow is None and block is None:
        return None
    excluded_mask = np.full(n_nodes, allow is not None)
    for nodes, is_excluded in (allow, False), (block, True):
        if nodes is None:
            continue
        if ids is None:
            indices = find_node_indices(nodes, None, n_nodes, axis_name)
        else:
            indices = IdIndex.get_cached(ids).find_indices(as_query_ids(nodes, ids))
        excluded_mask[indices[indices >= 0]] = is_excluded
    return excluded_mask


def make_similarity_table(
    backend: Backend,
    vectors: np.ndarray,
    degrees: np.ndarray | None,
    node_ids: Ids,
    query_ids: Nodes,
    n: int,
    n_dimensions: int | None = None,
    *,
    allow: Nodes | None = None,
    block: Nodes | None = None,
    exclusions: sparse.csr_array | None = None,
    hub_degrees: np.ndarray | None = None,
) -> "DataFrame":
    """Find the `n` most similar other nodes for each of `query_ids`, by exhaustive search.

    The similarity is the cosine of the rows of `vectors[:, :n_dimensions]`, which has one row per
    node. If `degrees`, of shape (n_nodes,), is given, similarities to low-degree nodes are shrunk
    toward 0. Returns the table of `make_ranking_table`, with the neighbors in column "similar".

    The candidates are the nodes that are in `allow` and not in `block`. A stored entry (i, j) of
    `exclusions`, of shape (n_nodes, n_nodes), excludes node j from the results of node i.
    If `hub_degrees`, of shape (n_nodes,), is given, the similarity to a candidate decreases with
    the factor by which its degree is lower than the query's.
    """
    n_nodes = len(vectors)
    query_indices = find_node_indices(query_ids, node_ids, n_nodes, "node")
    n_queries = len(query_indices)
    n = check_top_k(n, n_queries, n_nodes)
    excluded_mask = make_excluded_mask(allow, block, node_ids, n_nodes, "node")

    def normalize_and_shrink(candidates: np.ndarray) -> np.ndarray:
        unit_vectors = normalize_rows(candidates[:, :n_dimensions])
        if degrees is None:
            return unit_vectors
        shrinkage = (degrees / (degrees + SIMILARITY_SHRINKAGE)).astype(np.float32)
        return unit_vectors * shrinkage[:, None]

    compute_scores = get_cached_matmul(backend, vectors, normalize_and_shrink)
    log_degrees = None if hub_degrees is None else _get_scaled_log_degrees(backend, hub_degrees)
    top_indices = np.empty((n_queries, n), dtype=np.int64)
    top_scores = np.empty((n_queries, n), dtype=np.float32)

    def rank_chunk(chunk: slice) -> None:
        nodes = query_indices[chunk]
        scores = compute_scores(backend.to_device(normalize_rows(vectors[nodes, :n_dimensions])))
        if log_degrees is not None:
            divisors = log_degrees[backend.to_device(nodes), None] - log_degrees
            backend.xp.maximum(divisors, 0, out=divisors)
            divisors *= divisors
            divisors += 1
            scores /= divisors
        # Exclude each query node from its own ranking.
        scores[backend.to_device(np.arange(len(nodes))), backend.to_device(nodes)] = -np.inf
        if exclusions is not None:
            rows, columns = exclusions[nodes].tocoo().coords
            scores[backend.to_device(rows), backend.to_device(columns)] = -np.inf
        if excluded_mask is not None:
            scores += backend.to_device(np.where(excluded_mask, -np.inf, 0).astype(np.float32))
        chunk_indices, chunk_scores = backend.select_top_k(scores, n)
        top_indices[chunk] = backend.to_host(chunk_indices)
        top_scores[chunk] = backend.to_host(chunk_scores)

    backend.run_row_chunks(rank_chunk, n_queries, n_nodes // RANKING_CHUNK_FACTOR + 1)
    return make_ranking_table(
        get_node_ids(query_indices, node_ids), top_indices, top_scores, node_ids, "similar"
    )


def _get_scaled_log_degrees(backend: Backend, degrees: np.ndarray) -> Array:
    """Return log(degrees) / LOG_DEGREE_SCALE on the device. It is finite for an isolated node."""

    def compute_scaled_logs() -> np.ndarray:
        logs = np.log(np.maximum(degrees, np.finfo(np.float64).tiny))
        return (logs / LOG_DEGREE_SCALE).astype(np.float32)

    return backend.to_device(get_cached(degrees, "scaled_logs", compute_scaled_logs))
