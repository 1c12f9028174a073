"""Agreement between partitions: their intersection, their consensus, and community stability."""

from collections.abc import Sequence

import numpy as np

from skembed._backend.labels import compact_labels
from skembed._backend.primitives import Array, Backend
from skembed._community.leiden import ModularityGraph, aggregate, run_leiden
from skembed._community.resolution_path import Partition


def intersect_partitions(backend: Backend, first: Partition, second: Partition) -> Partition:
    """Return the partition into the non-empty intersections. A label of -1 in `first` remains."""
    keys = (first.labels.astype(np.int64) + 1) * (second.n_labels + 1) + second.labels + 1
    keys = backend.xp.where(first.labels < 0, 0, keys)
    unique_keys, labels = backend.xp.unique(keys, return_inverse=True)
    n_unassigned_keys = int(unique_keys[0] == 0)
    return Partition(
        labels.astype(np.int32) - n_unassigned_keys, len(unique_keys) - n_unassigned_keys
    )


def find_consensus(
    backend: Backend,
    graph: ModularityGraph,
    replicates: Sequence[Partition],
    rng: np.random.Generator,
) -> Partition:
    """Run Leiden at resolution 1 on the groups of nodes that are together in all `replicates`.

    This is the core groups method of Ovelgönne and Geyer-Schulz (2013). A final iteration on
    `graph` moves single nodes, and makes every community connected.
    """
    cores = replicates[0]
    for replicate in replicates[1:]:
        cores = intersect_partitions(backend, cores, replicate)
    core_graph = aggregate(backend, graph, *cores)
    core_labels = run_leiden(backend, core_graph, 1.0, rng)
    core_labels = run_leiden(backend, core_graph, 1.0, rng, core_labels)
    labels = run_leiden(backend, graph, 1.0, rng, core_labels[cores.labels])
    return Partition(*compact_labels(backend, labels))


def count_overlaps(
    backend: Backend, first: Array, second: Array
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the contingency table of two label arrays, as host rows, columns and counts.

    Nodes labeled -1 in either array are skipped.
    """
    keys = (first.astype(np.int64) << 32) | second  # Negative if either label is.
    keys, counts = map(backend.to_host, backend.xp.unique(keys, return_counts=True))
    is_assigned = keys >= 0
    return keys[is_assigned] >> 32, keys[is_assigned] & 0xFFFFFFFF, counts[is_assigned]


def compute_stabilities(
    backend: Backend, partition: Partition, replicates: Sequence[Partition]
) -> np.ndarray:
    """Return each community's mean F1 score with its best match in each of the `replicates`."""
    sizes = backend.xp.bincount(partition.labels + 1, minlength=partition.n_labels + 1)
    sizes = backend.to_host(sizes)[1:]

    def match_communities(index: int) -> np.ndarray:
        rows, columns, counts = count_overlaps(backend, partition.labels, replicates[index].labels)
        scores = 2 * counts / (sizes[rows] + np.bincount(columns, counts)[columns])
        best_scores = np.zeros(partition.n_labels)
        np.maximum.at(best_scores, rows, scores)
        return best_scores

    return np.mean(backend.map_tasks(match_communities, len(replicates)), axis=0)
