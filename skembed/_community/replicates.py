"""Independent repetitions of the resolution path, for the consensus and for the stabilities."""

from bisect import bisect
from collections.abc import Callable, Sequence

import numpy as np

from skembed._backend.labels import compact_labels
from skembed._backend.primitives import Array, Backend
from skembed._community.graph import CommunityGraph
from skembed._community.leiden import (
    MAX_PASSES,
    ModularityGraph,
    move_nodes,
)
from skembed._community.resolution_path import (
    PASSES_PER_STEP,
    Partition,
    combine_steps,
    find_steps,
    trace_resolution_path,
)

# A replicate visits the levels, and these steps of the path, counted back from the default level.
APPROACH_OFFSETS = (3, 1, 0)
MAX_REPLICATES = 4
MAX_REPLICATED_ENTRIES = 2**20  # A larger graph gets fewer replicates, but at least one.


def count_replicates(graph: CommunityGraph) -> int:
    """Return the number of replicates that a fit from scratch runs on `graph`."""
    return int(np.clip(MAX_REPLICATED_ENTRIES // len(graph.edges.indices), 1, MAX_REPLICATES))


def run_replicates(
    graph: CommunityGraph,
    weighted: ModularityGraph,
    grid: np.ndarray,
    resolutions: np.ndarray,
    level_steps: list[int],
    n_replicates: int,
    rng: np.random.Generator,
) -> tuple[list[Partition], dict[int, list[Partition]]]:
    """Trace independent paths. Return them at `resolutions`, and at each of the `level_steps`."""
    backend, default_steps = graph.backend, find_steps(grid, resolutions)
    # The steps before a level correct the errors of the first merges.
    selected_steps = np.unique(default_steps[resolutions > 0])
    approach_steps = np.subtract.outer(selected_steps, APPROACH_OFFSETS).ravel().tolist()
    first_step = min([*approach_steps, *(step - 1 for step in level_steps)], default=0)
    steps = sorted({max(step, 0) for step in (first_step, *approach_steps, *level_steps)})
    n_refined_steps = bisect(steps, default_steps.max())

    def trace_path(_: object, rng: np.random.Generator) -> dict[int, Partition]:
        path = trace_resolution_path(backend, weighted, grid[steps], rng, n_refined_steps)
        return dict(zip(steps, path, strict=True))

    paths = map_runs(backend, weighted, trace_path, range(n_replicates), rng)
    defaults = [combine_steps(graph, path.items(), default_steps) for path in paths]
    return defaults, {step: [path[step] for path in paths] for step in level_steps}


def run_local_moving(
    backend: Backend,
    graph: ModularityGraph,
    partitions: Sequence[Partition],
    rng: np.random.Generator,
) -> list[Partition]:
    """Run local moving at resolution 1 from each of the `partitions`."""
    max_passes = MAX_PASSES if graph.is_small else 2 * PASSES_PER_STEP

    def optimize_partition(partition: Partition, rng: np.random.Generator) -> Partition:
        labels = fill_with_singletons(backend, partition)
        return Partition(*move_nodes(backend, graph, 1.0, rng, labels, max_passes))

    return map_runs(backend, graph, optimize_partition, partitions, rng)


def fill_with_singletons(backend: Backend, partition: Partition) -> Array:
    """Return compact labels in which each unassigned node of `partition` is a community."""
    singletons = partition.n_labels + backend.xp.arange(len(partition.labels), dtype=np.int32)
    labels = backend.xp.where(partition.labels < 0, singletons, partition.labels)
    return compact_labels(backend, labels)[0]


def map_runs[Input, Output](
    backend: Backend,
    graph: ModularityGraph,
    function: Callable[[Input, np.random.Generator], Output],
    inputs: Sequence[Input],
    rng: np.random.Generator,
) -> list[Output]:
    """Call `function` on each input with its own generator: concurrently if `graph` is small."""
    generators = rng.spawn(len(inputs))
    if not graph.is_small:
        return list(map(function, inputs, generators))
    return backend.map_tasks(lambda index: function(inputs[index], generators[index]), len(inputs))
