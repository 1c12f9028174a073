"""Caches for fitted embeddings and for graphs that are read from files."""

import hashlib
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from cachetools import LRUCache, cached

from skembed._base import GraphEmbedding
from skembed._graph.graph import Graph
from skembed._io.edges import read_edges
from skembed._version import __version__

type MemoryLike = bool | str | os.PathLike[str] | joblib.Memory | None

MAX_CACHE_BYTES = 512 * 2**20
# This many entries are retained regardless of their size, so that a search on a large graph does
# not refit in every fold. Two cover a model and its probabilities, or a pipeline with two graphs.
MIN_RETAINED_ENTRIES = 2
# These parameters do not change the result of fitting a clone.
IGNORED_PARAMETERS = ("n_jobs", "verbose", "warm_start")


class CacheKey(NamedTuple):
    """The identity of a cached result.

    Attributes
    ----------
    estimator_class : type
        Distinguishes a class from its redefinition under the same name, which `digest` cannot.
    digest : str
        Hash of the package version, the estimator's parameters and the graph.
    result_name : str
        Distinguishes the results that derive from one fit.
    """

    estimator_class: type
    digest: str
    result_name: str = "fit"


def compute_cache_key(estimator: GraphEmbedding, graph: Graph) -> CacheKey:
    """Return the key of fitting `estimator` to `graph`. It does not depend on the node ids.

    `estimator.random_state` must not be None.
    """
    estimator_class = type(estimator)
    matrix = graph.matrix
    parameters = {
        name: value
        for name, value in estimator.get_params().items()
        if name not in IGNORED_PARAMETERS
    }
    metadata = (
        __version__,
        estimator_class.__module__,
        estimator_class.__qualname__,
        parameters,
        matrix.shape,
        matrix.dtype.str,
        graph.attributes,
        graph.column_attributes,
        graph._get_edges()._replace(matrix=None),
        graph.directed,
        graph.bipartite,
    )
    arrays = [
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data,
    ]

    digest = hashlib.sha256(joblib.hash(metadata).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return CacheKey(estimator_class, digest.hexdigest())


class EmbeddingCache:
    """Thread-safe LRU caches of pickled results and of graphs read from files.

    A thread that requests an entry while another thread computes it blocks until it is stored.

    Parameters
    ----------
    max_bytes : int
        Capacity for pickled results. The `MIN_RETAINED_ENTRIES` most recent ones may exceed it.
    """

    def __init__(self, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self.max_bytes = max_bytes
        self.reinitialize()

    def reinitialize(self) -> None:
        """Replace the entries and the locks, which a forked child may inherit in a held state."""
        max_entry_size = self.max_bytes // MIN_RETAINED_ENTRIES
        results: LRUCache = LRUCache(
            self.max_bytes, getsizeof=lambda pickled: min(len(pickled), max_entry_size)
        )
        cache_results = cached(
            results, key=lambda key, compute: key, condition=threading.Condition()
        )
        cache_graphs = cached(LRUCache(MIN_RETAINED_ENTRIES), condition=threading.Condition())
        self._get_pickled_result = cache_results(_compute_pickled_result)
        self._get_graph = cache_graphs(_read_graph_file)

    def get_or_compute[T](self, key: CacheKey, compute: Callable[[], T], memory: MemoryLike) -> T:
        """Return a copy of the result stored under `key`, calling `compute` on a cache miss.

        `memory` selects the storage, as documented in `NodeFeatures`.
        """
        if isinstance(memory, str | os.PathLike):
            memory = joblib.Memory(os.fspath(memory), verbose=0)
        if isinstance(memory, joblib.Memory):
            if memory.location is None:
                return compute()
            return _get_or_compute_on_disk(memory, key, compute)
        if not memory:
            return compute()
        return pickle.loads(self._get_pickled_result(key, compute))

    def read_graph(self, path: str | os.PathLike[str], bipartite: bool, directed: bool) -> Graph:
        """Return the graph in `path`. It is read again if its inode, size or mtime changes."""
        absolute_path = Path(path).expanduser().absolute()
        status = absolute_path.stat()
        file_signature = (status.st_ino, status.st_size, status.st_mtime_ns)
        return self._get_graph(absolute_path, bipartite, directed, file_signature)

    def clear(self) -> None:
        """Remove all in-process entries."""
        self._get_pickled_result.cache_clear()
        self._get_graph.cache_clear()


def _read_graph_file(
    path: Path, bipartite: bool, directed: bool, file_signature: tuple[int, int, int]
) -> Graph:
    """Read the graph in `path`. `file_signature` is only a part of the cache key."""
    return read_edges(path, bipartite=bipartite or None, directed=directed)


def _compute_pickled_result(key: CacheKey, compute: Callable[[], object]) -> bytes:
    """Return the pickled result of `compute`. `key` is only the cache key."""
    return pickle.dumps(compute(), pickle.HIGHEST_PROTOCOL)


def _compute_result[T](digest: str, result_name: str, compute: Callable[[], T]) -> T:
    """Return the result of `compute`. `digest` and `result_name` are only joblib's cache key."""
    return compute()


def _get_or_compute_on_disk[T](memory: joblib.Memory, key: CacheKey, compute: Callable[[], T]) -> T:
    """Load or compute a result in `memory.location`, holding an inter-process lock on `key`."""
    from filelock import FileLock  # Deferred because the import is slow.

    lock_path = Path(memory.location, f"{key.digest}.lock").expanduser()
    with ExitStack() as stack:
        # On a file system without locks, concurrent processes each compute the result.
        with suppress(OSError):
            stack.enter_context(FileLock(lock_path))
        compute_cached = memory.cache(_compute_result, ignore=["compute"])
        return compute_cached(key.digest, key.result_name, compute)


embedding_cache = EmbeddingCache()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=embedding_cache.reinitialize)
