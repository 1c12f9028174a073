"""The choice of the default level and of the other levels, among the steps of a resolution path."""

from collections.abc import Callable, Sequence

import numpy as np

from skembed._backend.primitives import Array
from skembed._community.graph import CommunityGraph
from skembed._community.model_selection import (
    MIN_Z_SCORE,
    HeldOutScores,
    PartitionScores,
    choose_resolutions,
    score_partition,
    score_path,
)
from skembed._community.resolution_path import (
    Partition,
    find_steps,
)

MAX_LEVELS = 8
MIN_ENTROPY_GAP = 0.2  # Between two levels, in nats.
MIN_FINER_GAIN = 0.85  # Of the highest gain. Below it, a finer level mostly fits noise.
# A partition whose information is below this multiple of its cost is cross-validated.
MIN_CLEAR_INFORMATION = 1.5
# With fewer independent cycles, in total or per node, held-out edges cannot rule communities out.
MIN_CYCLES, MIN_CYCLES_PER_NODE = 100, 0.1


def select_resolutions(
    graph: CommunityGraph,
    grid: np.ndarray,
    scores: PartitionScores,
    cross_validate: Callable[[], HeldOutScores],
) -> np.ndarray:
    """Return the default resolution of each component. 0 leaves a component undivided."""
    resolutions = choose_resolutions(grid, scores.compute_selection_scores(grid))
    # Where no level shortens the description, weak communities may still be detectable.
    sizes = graph.components.sizes
    is_undecided = (resolutions == 0) & (scores.modularity.max(axis=0) > 0)
    n_cycles = graph.components.edge_counts - sizes + 1
    is_testable = n_cycles >= np.maximum(MIN_CYCLES, MIN_CYCLES_PER_NODE * sizes)
    if (is_undecided & is_testable).any():
        z_scores = cross_validate().z_scores
        is_significant = is_testable & (z_scores.max(axis=0) > MIN_Z_SCORE)
        ratios = np.clip(z_scores, 0, MIN_Z_SCORE) * scores.information / (scores.cost + 1)
        resolutions += is_undecided * is_significant * choose_resolutions(grid, ratios)
    is_large = 2 * sizes > sizes.max()
    resolutions += (is_undecided & ~is_testable & is_large) * choose_resolutions(
        grid, scores.modularity
    )
    return resolutions


def select_levels(
    graph: CommunityGraph, grid: np.ndarray, scores: PartitionScores, resolutions: np.ndarray
) -> tuple[list[int], list[int]]:
    """Return the path steps of the coarser and the finer levels, away from the default level.

    A level must shorten the description of the graph. The one of highest gain is taken first, and
    then the others by decreasing score, unless their entropy is close to that of one already taken.
    """
    is_divided = resolutions > 0
    if not is_divided.any():
        return [], []
    sizes = graph.components.sizes[is_divided]
    costs = scores.cost[:, is_divided]
    entropies = costs.sum(axis=1) / sizes.sum()
    default_steps = find_steps(grid, resolutions[is_divided])
    default_entropy = costs[default_steps, np.arange(len(sizes))].sum() / sizes.sum()
    step_scores = scores.discounted_gain[:, is_divided].sum(axis=1)
    gains = scores.gain[:, is_divided].sum(axis=1)
    is_supported = gains > np.where(
        entropies > default_entropy, MIN_FINER_GAIN * max(gains.max(), 0), 0
    )
    steps = [step for step in np.argsort(-step_scores, kind="stable") if is_supported[step]]
    steps.sort(key=lambda step: step != gains.argmax())
    min_gap = max(
        np.ptp([default_entropy, *entropies[steps]]) / (1.5 * MAX_LEVELS), MIN_ENTROPY_GAP
    )
    selected: list[int] = []
    for step in steps:
        gaps = abs(np.r_[default_entropy, entropies[selected]] - entropies[step])
        if gaps.min() >= min_gap and len(selected) + 1 < MAX_LEVELS:
            selected.append(int(step))
    coarser = sorted(step for step in selected if entropies[step] < default_entropy)
    return coarser, sorted(set(selected) - set(coarser), reverse=True)


def find_best_partition(
    graph: CommunityGraph, partitions: Sequence[Partition], is_in_small_component: Array
) -> int:
    """Return the index of the highest gain, or of the most information if no gain is positive.

    Only the `partitions` that use the most labels, preferably outside small components, compete.
    """
    scores = score_path(graph, partitions)
    keys = [scores.information[:, 0], np.maximum(scores.gain[:, 0], 0)]
    for counted in (~is_in_small_component).astype(np.float64), None:
        keys.append([np.count_nonzero(graph.sum_by_label(*each, counted)) for each in partitions])
    return int(np.lexsort(keys)[-1])


def estimate_reliability(
    graph: CommunityGraph,
    partition: Partition,
    cross_validate: Callable[[], HeldOutScores],
) -> float:
    """Return the probability above chance that a label is right, or 1 if the partition is clear.

    A held-out edge is as modular as a training edge only if the labels of both endpoints are
    right, so the estimate is the square root of the ratio of the two modularities.
    """
    scores = score_partition(graph, partition)
    is_divided = scores.modularity > 0
    if (
        scores.information[is_divided].sum()
        >= MIN_CLEAR_INFORMATION * scores.cost[is_divided].sum()
    ):
        return 1.0
    held_out = cross_validate()
    held_out_modularity = (held_out.modularity * (held_out.z_scores > MIN_Z_SCORE)).max(axis=0)
    weights = graph.components.volumes * is_divided
    return float(
        np.sqrt(np.clip(weights @ held_out_modularity / (weights @ scores.modularity), 0, 1))
    )
