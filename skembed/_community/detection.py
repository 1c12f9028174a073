"""Community detection: Leiden along a resolution path, the choice of a level, and a consensus."""

from functools import cache
from typing import NamedTuple

import numpy as np

from skembed._backend.labels import compact_labels
from skembed._backend.primitives import Array
from skembed._community.consensus import find_consensus
from skembed._community.edge_weights import discount_hubs, weight_edges
from skembed._community.graph import CommunityGraph
from skembed._community.leiden import (
    ModularityGraph,
    run_leiden,
    scale_resolutions,
)
from skembed._community.level_selection import (
    estimate_reliability,
    find_best_partition,
    select_levels,
    select_resolutions,
)
from skembed._community.merging import find_candidates, merge_to_n_communities
from skembed._community.model_selection import (
    MIN_Z_SCORE,
    GraphEmbedder,
    HeldOutScores,
    cross_validate_path,
    score_path,
)
from skembed._community.replicates import (
    count_replicates,
    fill_with_singletons,
    run_local_moving,
    run_replicates,
)
from skembed._community.resolution_path import (
    Partition,
    combine_steps,
    find_steps,
    make_resolution_grid,
    trace_resolution_path,
)
from skembed._embedding.spectral import find_small_components


class CandidateLevel(NamedTuple):
    """A partition of the resolution path, and independent replicates at the same resolution."""

    resolution: float
    partition: Partition
    replicates: list[Partition]


class Detection(NamedTuple):
    """The result of `detect_communities`.

    Attributes
    ----------
    default_level : CandidateLevel
        Nodes without edges and small components are labeled -1.
    coarser_levels, finer_levels : list of CandidateLevel
        Ordered away from the default level. They are not yet nested.
    weighted_graph : ModularityGraph
        The graph to which the resolutions refer.
    reliability : float
        The estimated probability, above chance, that a label is right. 1 for clear communities.
    has_communities : bool
        False if the partition is no better than the connected components, or than chance.
    is_warm_start : bool
        Whether Leiden continued from a previous partition.
    """

    default_level: CandidateLevel
    coarser_levels: list[CandidateLevel]
    finer_levels: list[CandidateLevel]
    weighted_graph: ModularityGraph
    reliability: float
    has_communities: bool
    is_warm_start: bool


def detect_communities(
    graph: CommunityGraph,
    table: Array,
    embed: GraphEmbedder,
    n_communities: int | None,
    previous: Partition | None,
    rng: np.random.Generator,
) -> Detection:
    """Partition `graph` into `n_communities`, or if that is None, at the best resolution.

    `table` holds a unit vector for each node. `embed` is called only for cross-validation. In a
    warm start, Leiden continues from the `previous` partition, in place of the consensus.
    """
    backend, components = graph.backend, graph.components
    is_small = backend.to_device(find_small_components(components.sizes))
    is_in_small_component = is_small[components.labels]

    # 1. Partition the weighted graph at decreasing resolutions.
    if n_communities is not None:
        graph = graph.merge_components()  # The components compete for a fixed number of labels.
    # A given number usually requires merging, which the edges between hubs should not decide.
    discounted = graph if n_communities is None else discount_hubs(graph)
    weighted = weight_edges(discounted, table)
    grid = make_resolution_grid(graph.n_nodes)
    path = list(trace_resolution_path(backend, weighted, grid, rng))
    scores = score_path(graph, path)

    @cache
    def cross_validate() -> HeldOutScores:
        return cross_validate_path(graph, embed, grid, rng)

    # 2. Choose the resolution of each component.
    candidates: list[Partition] = []
    if n_communities is None:
        resolutions = select_resolutions(graph, grid, scores, cross_validate)
    else:
        steps = find_candidates(
            backend, weighted, grid, path, n_communities, len(components.sizes), rng
        )
        merged = [merge_to_n_communities(discounted, step, n_communities) for _, step in steps]
        best = find_best_partition(discounted, merged, is_in_small_component)
        resolutions, candidates = np.array([steps[best][0]]), [merged[best]]

    # 3. Repeat the path, and take the consensus of the replicates at those resolutions.
    n_replicates = count_replicates(graph) if previous is None else 1
    coarser, finer = select_levels(graph, grid, scores, resolutions)
    replicates, level_replicates = run_replicates(
        graph, weighted, grid, resolutions, coarser + finer, n_replicates, rng
    )
    node_resolutions = backend.to_device(resolutions)[graph.components.labels]
    scaled = scale_resolutions(backend, weighted, node_resolutions)
    first = combine_steps(graph, enumerate(path), find_steps(grid, resolutions))
    first, *replicates = run_local_moving(backend, scaled, [first, *replicates], rng)
    if previous is None:
        partition = find_consensus(backend, scaled, [first, *replicates], rng)
    else:
        labels = run_leiden(backend, scaled, 1.0, rng, fill_with_singletons(backend, previous))
        partition, replicates = Partition(*compact_labels(backend, labels)), [first, *replicates]

    # 4. Drop the small components, or merge down to the given number.
    if n_communities is None:
        partition = _unassign_small_components(graph, partition)
    else:
        partition, *replicates = (
            merge_to_n_communities(discounted, each, n_communities)
            for each in (partition, *replicates)
        )
        candidates += [partition, *replicates]
        partition = candidates[find_best_partition(discounted, candidates, is_in_small_component)]
        replicates = run_local_moving(backend, scaled, replicates, rng)

    def make_level(step: int) -> CandidateLevel:
        steps = np.where(resolutions > 0, step, -1)
        level_partition, *others = (
            combine_steps(graph, [(step, each)], steps)
            for each in (path[step], *level_replicates[step])
        )
        return CandidateLevel(float(grid[step]), level_partition, others)

    reliability = estimate_reliability(graph, partition, cross_validate)
    default_resolution = float(resolutions[graph.components.sizes.argmax()])
    return Detection(
        CandidateLevel(default_resolution, partition, replicates),
        [make_level(step) for step in coarser],
        [make_level(step) for step in finer],
        weighted,
        reliability,
        has_communities=bool(
            (reliability == 1 or cross_validate().z_scores.max() > MIN_Z_SCORE)
            and (resolutions.any() or partition.n_labels > 1)
        ),
        is_warm_start=previous is not None,
    )


def _unassign_small_components(graph: CommunityGraph, partition: Partition) -> Partition:
    """Label -1 the components with fewer than sqrt(s) / 2 nodes, and the nodes without edges.

    s is the size-weighted mean size of the communities.
    """
    backend, component_sizes = graph.backend, graph.components.sizes
    sizes = graph.sum_by_label(*partition, (graph.degrees > 0).astype(np.float64))
    is_large = component_sizes >= np.sqrt(sizes @ sizes / sizes.sum()) / 2
    is_assigned = backend.to_device(is_large)[graph.components.labels]
    labels = backend.xp.full(graph.n_nodes, -1, np.int32)
    labels[is_assigned], n_labels = compact_labels(backend, partition.labels[is_assigned])
    return Partition(labels, n_labels)
