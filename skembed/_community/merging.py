"""Partitions with a given number of communities, from the same resolution path as "auto"."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skembed._backend.graph_primitives import aggregate_graph
from skembed._backend.labels import compact_labels
from skembed._backend.primitives import Backend, map_arrays
from skembed._community.graph import CommunityGraph
from skembed._community.leiden import ModularityGraph, aggregate, run_leiden
from skembed._community.resolution_path import Partition
from skembed._graph.csr import reduce_rows

N_BISECTIONS = 5
MAX_SURPLUS_FACTOR = 8  # A candidate has at most this many times the requested communities.


def find_candidates(
    backend: Backend,
    graph: ModularityGraph,
    resolutions: np.ndarray,
    path: Sequence[Partition],
    n_communities: int,
    n_components: int,
    rng: np.random.Generator,
) -> list[tuple[float, Partition]]:
    """Return (resolution, partition) pairs that have at least `n_communities` communities.

    They come from `path`, and from a bisection for the lowest resolution that has enough even if
    the `n_components` connected components count as one.
    """
    singletons = Partition(backend.xp.arange(graph.n_nodes, dtype=np.int32), graph.n_nodes)
    steps = [(4 * resolutions[0], singletons), *zip(resolutions, path, strict=True)]
    min_count = min(n_communities + n_components - 1, graph.n_nodes)
    last = max(index for index, (_, step) in enumerate(steps) if step.n_labels >= min_count)
    max_count = MAX_SURPLUS_FACTOR * n_communities + n_components
    candidates = {
        id(partition): (resolution, partition)
        for index, (resolution, partition) in enumerate(steps)
        if index == last or n_communities <= partition.n_labels <= max_count
    }
    if last + 1 == len(steps) or steps[last][1].n_labels == min_count:
        return list(candidates.values())

    (high, start), (low, _) = steps[last : last + 2]
    aggregated = aggregate(backend, graph, *start)
    for _ in range(N_BISECTIONS):
        middle = float(np.sqrt(low * high))
        labels, count = compact_labels(backend, run_leiden(backend, aggregated, middle, rng))
        if count < min_count:
            low = middle
            continue
        high, partition = middle, Partition(labels[start.labels], count)
        candidates[id(partition)] = middle, partition
    return list(candidates.values())


def merge_to_n_communities(
    graph: CommunityGraph, partition: Partition, n_communities: int
) -> Partition:
    """Keep the `n_communities` of largest volume, and merge every other one into one of them.

    A community joins the neighbor to which it has the most weight per unit of volume. A connected
    component that contains no kept community shares a label, or gets -1 if it is small.
    """
    backend, n_labels = graph.backend, partition.n_labels
    edges = map_arrays(backend.to_host, aggregate_graph(backend, graph.edges, *partition))
    volumes = graph.sum_by_label(*partition, graph.degrees)
    links = sparse.csr_array((edges.data, edges.indices, edges.indptr), (n_labels,) * 2, copy=True)
    kept = np.argsort(-volumes, kind="stable")[:n_communities]
    kept = kept[volumes[kept] > 0]
    labels = np.full(n_labels, -1, np.int32)
    labels[kept] = np.arange(len(kept))
    while True:
        pending, merged = np.flatnonzero(labels < 0), np.flatnonzero(labels >= 0)
        entries = 1 / volumes[kept][labels[merged]], (merged, labels[merged])
        affinities = links[pending] @ sparse.csr_array(entries, (n_labels, n_communities))
        if not affinities.nnz:
            break
        row_lengths = np.diff(affinities.indptr)
        maxima = reduce_rows(np.maximum, affinities.data, affinities.indptr)
        is_best = affinities.data == maxima.repeat(row_lengths)
        labels[pending.repeat(row_lengths)[is_best]] = affinities.indices[is_best]

    _, components = connected_components(links, directed=False)
    fractions = np.bincount(components, volumes)[components] / volumes.sum()
    is_shared = (labels < 0) & (fractions >= min(1 / n_communities, fractions.max()) / 10)
    _, ranks = np.unique(components[is_shared], return_inverse=True)
    labels[is_shared] = n_communities - 1 - ranks % n_communities
    return Partition(backend.to_device(labels)[partition.labels], n_communities)
