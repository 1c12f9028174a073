"""Partitions at a decreasing sequence of resolutions, each one started from the previous one."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from skembed._backend.labels import compact_labels
from skembed._backend.primitives import Array, Backend
from skembed._community.graph import CommunityGraph
from skembed._community.leiden import MAX_PASSES, ModularityGraph, aggregate, move_nodes

# The grid is densest around 1, where most graphs have their best level. Above these values it
# grows by factors of 4, up to the number of nodes divided by NODES_PER_FINEST_COMMUNITY.
LOW_RESOLUTIONS = 2.0 ** np.r_[3, 2, 1:-2:-0.5, -2, -3, -4, -6, -8]
NODES_PER_FINEST_COMMUNITY = 12
PASSES_PER_STEP = 2  # Of local moving on the nodes. The next step continues the work.


class Partition(NamedTuple):
    """Device `labels` of shape (n_nodes,), with values in [-1, n_labels)."""

    labels: Array
    n_labels: int


def make_resolution_grid(n_nodes: int) -> np.ndarray:
    """Return the decreasing resolutions for a graph of `n_nodes` nodes."""
    max_resolution = max(n_nodes / NODES_PER_FINEST_COMMUNITY, 2)
    high_resolutions = max_resolution / 4.0 ** np.arange(16)
    return np.r_[
        high_resolutions[high_resolutions > 1.5 * LOW_RESOLUTIONS[0]],
        LOW_RESOLUTIONS[max_resolution >= LOW_RESOLUTIONS],
    ]


def trace_resolution_path(
    backend: Backend,
    graph: ModularityGraph,
    resolutions: np.ndarray,
    rng: np.random.Generator,
    n_refined_steps: float = math.inf,
) -> Iterator[Partition]:
    """Yield a partition for each of the decreasing `resolutions`.

    Each step merges the previous communities by local moving on their aggregated graph. In the
    first `n_refined_steps` steps, single nodes then move too, so the partitions are better but not
    nested. If a step merges nothing, it yields the previous partition itself.
    """
    partition = Partition(*move_nodes(backend, graph, resolutions[0], rng, None, PASSES_PER_STEP))
    yield partition
    aggregated = aggregate(backend, graph, *partition)
    for step, resolution in enumerate(resolutions[1:], start=1):
        max_passes = MAX_PASSES if aggregated.is_small else 1
        labels, n_merged = move_nodes(backend, aggregated, resolution, rng, None, max_passes)
        if n_merged < partition.n_labels:
            partition = Partition(labels[partition.labels], n_merged)
            is_refined = step < n_refined_steps
            if not _is_refinable(aggregated, graph):
                del aggregated  # It is nearly as large as `graph`, so keeping it saves no time.
                aggregated = aggregate(backend, graph, *partition)
            elif not is_refined:
                aggregated = aggregate(backend, aggregated, labels, n_merged)
            if is_refined and _is_refinable(aggregated, graph):
                partition = Partition(
                    *move_nodes(backend, graph, resolution, rng, partition.labels, PASSES_PER_STEP)
                )
                if step + 1 < len(resolutions):
                    del aggregated
                    aggregated = aggregate(backend, graph, *partition)
        yield partition


def _is_refinable(aggregated: ModularityGraph, graph: ModularityGraph) -> bool:
    """Return whether moving the nodes of `graph` is worth its cost.

    Until aggregation has halved the entries, most edges lie between communities, and moves mostly
    fit noise.
    """
    return graph.is_small or 2 * len(aggregated.edges.indices) <= len(graph.edges.indices)


def find_steps(grid: np.ndarray, resolutions: np.ndarray) -> np.ndarray:
    """Return the index of the last `grid` value that is not below each resolution, or else 0.

    A resolution of 0 gives -1.
    """
    steps = np.searchsorted(-grid, -resolutions * (1 - 1e-6), side="right") - 1
    return np.where(resolutions > 0, np.maximum(steps, 0), -1)


def combine_steps(
    graph: CommunityGraph, path: Iterable[tuple[int, Partition]], steps: np.ndarray
) -> Partition:
    """Take each component's labels from its own step of `path`, or leave it undivided."""
    backend, components = graph.backend, graph.components
    labels, n_labels = components.labels, len(steps)
    for step, partition in path:
        if (steps == step).all():
            return partition
        if step in steps:
            is_at_step = backend.to_device(steps == step)[components.labels]
            labels = backend.xp.where(is_at_step, partition.labels + n_labels, labels)
            n_labels += partition.n_labels
    return Partition(*compact_labels(backend, labels))
