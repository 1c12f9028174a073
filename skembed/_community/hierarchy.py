"""Strictly nested levels of communities, and the assignment of rows to each level.

A row is assigned at the default level first. Its coarser labels follow from that label. At each
finer level, the E-step chooses among the children of its previous label.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._backend.primitives import Array, Backend
from skembed._community.assignment import (
    Communities,
    RowFeatures,
    assign_rows,
    collect_evidence,
    compute_probabilities,
)
from skembed._community.consensus import compute_stabilities, intersect_partitions
from skembed._community.detection import CandidateLevel, Detection
from skembed._community.estimation import (
    converge_assignments,
    estimate_communities,
    select_communities,
)
from skembed._community.graph import CommunityGraph
from skembed._community.leiden import aggregate, get_group_labels, run_leiden
from skembed._community.replicates import map_runs
from skembed._community.resolution_path import Partition
from skembed._graph.csr import CsrArrays


class Level(NamedTuple):
    """One level of the hierarchy, on the host.

    Attributes
    ----------
    parents : int32 array of shape (n_communities,)
        Each community's label at the next coarser level. All 0 at the coarsest level.
    stabilities : float64 array of shape (n_communities,) or None
        See `compute_stabilities`. None if they were not measured.
    communities : Communities or None
        The parameters of the E-step. None at the levels that are coarser than the default one.
    """

    parents: np.ndarray
    stabilities: np.ndarray | None
    communities: Communities | None

    @property
    def n_communities(self) -> int:
        """The number of communities."""
        return len(self.parents)


class Posterior(NamedTuple):
    """The posterior distribution of each row's community at one level.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        The assigned community, or -1.
    candidate_probabilities : csr_array of shape (n_rows, n_communities)
        The probabilities of each row's candidate communities.
    residual_scales, residual_offsets : ndarray of shape (n_rows,)
        At the default level, any other community has the probability `scale * weight + offset`.
    """

    labels: np.ndarray
    candidate_probabilities: sparse.csr_array
    residual_scales: np.ndarray
    residual_offsets: np.ndarray


def get_default_index(levels: Sequence[Level]) -> int:
    """Return the index of the default level in `levels`, which are ordered coarse to fine."""
    return sum(level.communities is None for level in levels)


def build_hierarchy(
    graph: CommunityGraph,
    detection: Detection,
    communities: Communities,
    labels: Array,
    training_rows: CsrArrays,
    query_rows: CsrArrays,
    rng: np.random.Generator,
) -> tuple[tuple[Level, ...], np.ndarray]:
    """Nest the levels of `detection` around the default level, which has these `labels`.

    `query_rows` are the rows of the fitted nodes as `predict` sees them, with self-loops.

    Returns the levels from coarse to fine, and their (n_levels, n_nodes) labels on the host.
    """
    default = Partition(labels, communities.n_communities)

    def build_coarser_levels(rng: np.random.Generator) -> list[tuple[Level, Partition]]:
        """Return the default level, preceded by the coarser ones."""
        level, partition = (
            _make_level(graph, default, detection.default_level, communities),
            default,
        )
        levels = []
        for candidate in detection.coarser_levels:
            parents = _merge_communities(graph, detection, partition, candidate.resolution, rng)
            n_parents = int(parents.max()) + 1
            if 1 < n_parents < np.count_nonzero(graph.sum_by_label(*partition)):
                levels.append((level._replace(parents=parents), partition))
                partition = Partition(_map_labels(backend, parents, partition.labels), n_parents)
                level = _make_level(graph, partition, candidate, None)
        return [(level, partition), *reversed(levels)]

    def build_finer_levels(rng: np.random.Generator) -> list[tuple[Level, Partition]]:
        levels, parent = [], default
        for candidate in detection.finer_levels:
            finer, parents, partition = _split_communities(
                graph, parent, candidate.partition, training_rows, query_rows, rng
            )
            if partition.n_labels > np.count_nonzero(graph.sum_by_label(*parent)):
                level = _make_level(graph, partition, candidate, finer)
                levels.append((level._replace(parents=parents), partition))
                parent = partition
        return levels

    backend, builders = graph.backend, [build_coarser_levels, build_finer_levels]
    coarser, finer = map_runs(backend, detection.weighted_graph, operator.call, builders, rng)
    levels, partitions = zip(*coarser, *finer, strict=True)
    host_labels = [backend.to_host(partition.labels) for partition in partitions]
    return levels, np.array(host_labels, dtype=np.int64)


def _make_level(
    graph: CommunityGraph,
    partition: Partition,
    candidate: CandidateLevel,
    communities: Communities | None,
) -> Level:
    """Return the host level of `partition`, with its stabilities, and with 0 as every parent."""
    stabilities = None
    if candidate.replicates:
        masked = partition._replace(labels=graph.mask_excluded_nodes(partition.labels))
        stabilities = compute_stabilities(graph.backend, masked, candidate.replicates)
    if communities is not None:
        references = graph.backend.to_host(communities.reference_labels)
        communities = communities._replace(reference_labels=references)
    return Level(np.zeros(partition.n_labels, np.int32), stabilities, communities)


def _merge_communities(
    graph: CommunityGraph,
    detection: Detection,
    partition: Partition,
    resolution: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Run Leiden on the communities, and return the parent of each, numbered by decreasing size."""
    backend, (labels, n_labels) = graph.backend, partition
    # Node 0 of the aggregated graph stands for the unassigned nodes.
    aggregated = aggregate(backend, detection.weighted_graph, labels + 1, n_labels + 1)
    merged = run_leiden(backend, aggregated, resolution, rng)
    merged = run_leiden(backend, aggregated, resolution, rng, merged)
    parents = backend.to_host(merged)[1:]
    sizes = np.bincount(parents, graph.sum_by_label(labels, n_labels))
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    # The parent of an unused label is arbitrary.
    return np.where(sizes > 0, ranks, 0)[parents].astype(np.int32)


def _split_communities(
    graph: CommunityGraph,
    parent: Partition,
    candidate: Partition,
    training_rows: CsrArrays,
    query_rows: CsrArrays,
    rng: np.random.Generator,
) -> tuple[Communities, np.ndarray, Partition]:
    """Nest `candidate` in `parent`, and return its E-step parameters, parents and final labels."""
    backend = graph.backend
    cells = intersect_partitions(backend, parent, candidate)
    parents = get_group_labels(backend, parent.labels, cells.labels + 1, cells.n_labels + 1)
    parents = backend.to_host(parents)[1:]
    communities, _ = estimate_communities(graph, cells)
    features = RowFeatures(parent_labels=parent.labels, parents=parents)
    communities = converge_assignments(graph, communities, training_rows, features, rng)
    labels = communities.reference_labels
    while True:
        kept = order_by_size(graph, Partition(labels, communities.n_communities))
        communities, parents = select_communities(graph, communities, kept), parents[kept]
        labels = _assign_children(backend, communities, parents, query_rows, parent.labels)
        partition = Partition(labels, communities.n_communities)
        if graph.sum_by_label(*partition).all():
            return communities, parents, partition


def order_by_size(
    graph: CommunityGraph, partition: Partition, keep_empty: bool = False
) -> np.ndarray:
    """Return the labels by decreasing size. Unless `keep_empty`, only those that have members."""
    sizes = graph.sum_by_label(*partition)
    return np.argsort(-sizes, kind="stable")[: None if keep_empty else np.count_nonzero(sizes)]


def predict_level(
    backend: Backend, levels: Sequence[Level], index: int, rows: CsrArrays, features: RowFeatures
) -> np.ndarray:
    """Return the host labels of the device `rows` at level `index`."""
    default_index = get_default_index(levels)
    labels = assign_rows(backend, _get_communities(levels[default_index]), rows, features)
    for level in levels[default_index:index:-1]:
        labels = _map_labels(backend, level.parents, labels)
    for level in levels[default_index + 1 : index + 1]:
        labels = _assign_children(backend, _get_communities(level), level.parents, rows, labels)
    return backend.to_host(labels).astype(np.int64)


def compute_posterior(
    backend: Backend, levels: Sequence[Level], index: int, rows: CsrArrays, features: RowFeatures
) -> Posterior:
    """Return the host posterior of the device `rows` at level `index`.

    The E-step assumes that the communities are right. So its posterior is mixed with the uniform
    distribution, where the stability of the row's community is below the mean confidence. Above it,
    the disagreement between the replicates is that of the uncertain nodes.
    """
    default_index = get_default_index(levels)
    communities = _get_communities(levels[default_index])
    labels, evidence = collect_evidence(backend, communities, rows, features)
    labels = backend.to_host(labels)
    probabilities, residual_scales = compute_probabilities(communities, labels, evidence)

    for level in levels[default_index:index:-1]:
        labels = _map_labels(backend.host, level.parents, labels)
        ones = np.ones(level.n_communities)
        probabilities = probabilities @ sparse.csr_array(
            (ones, level.parents, np.arange(len(ones) + 1))
        )
    for level in levels[default_index + 1 : index + 1]:
        parent_probabilities = take_probabilities(probabilities, labels)
        labels, probabilities = _compute_child_posterior(backend, level, rows, labels)
        probabilities.data *= parent_probabilities.repeat(np.diff(probabilities.indptr))

    level, residual_offsets = levels[index], np.zeros(len(labels))
    if level.stabilities is not None:
        stabilities = np.minimum(level.stabilities[labels] / communities.mean_confidence, 1)
        residual_scales = residual_scales * stabilities
        residual_offsets = (1 - stabilities) / level.n_communities
        row_lengths = np.diff(probabilities.indptr)
        probabilities.data *= stabilities.repeat(row_lengths)
        probabilities.data += residual_offsets.repeat(row_lengths)
    return Posterior(labels.astype(np.int64), probabilities, residual_scales, residual_offsets)


def take_probabilities(probabilities: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Return ``probabilities[i, labels[i]]`` for each row i, or NaN where the label is -1."""
    if len(labels) == 0:
        return np.empty(0)
    values = probabilities[np.arange(len(labels)), labels.clip(min=0)]
    return np.where(labels < 0, np.nan, values)


def _compute_child_posterior(
    backend: Backend, level: Level, rows: CsrArrays, parent_labels: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the host labels of `_assign_children`, and their probabilities given the parent."""
    communities = _get_communities(level)
    features = RowFeatures(parent_labels=parent_labels, parents=level.parents)
    voted_labels, evidence = collect_evidence(backend, communities, rows, features)
    voted_labels = backend.to_host(voted_labels)
    probabilities, _ = compute_probabilities(communities, voted_labels, evidence)
    labels = _fill_with_largest_children(backend.host, level.parents, parent_labels, voted_labels)
    # Without votes, a child's probability is its fraction of the parent's nodes.
    fractions = communities.weights / np.bincount(level.parents, communities.weights)[level.parents]
    filled_rows = np.flatnonzero(labels != voted_labels)
    entries = fractions[labels[filled_rows]], (filled_rows, labels[filled_rows])
    return labels, probabilities + sparse.csr_array(entries, probabilities.shape)


def _assign_children(
    backend: Backend,
    communities: Communities,
    parents: np.ndarray,
    rows: CsrArrays,
    parent_labels: Array,
) -> Array:
    """Assign each row to a child of its label in `parent_labels`. -1 remains."""
    features = RowFeatures(parent_labels=parent_labels, parents=parents)
    labels = assign_rows(backend, communities, rows, features)
    return _fill_with_largest_children(backend, parents, parent_labels, labels)


def _fill_with_largest_children(
    backend: Backend, parents: np.ndarray, parent_labels: Array, labels: Array
) -> Array:
    """Replace -1 in `labels` by the first child of the row's parent, which is the largest."""
    n_parents = max(int(parents.max()), int(parent_labels.max())) + 1
    first_children = np.full(n_parents, -1, np.int32)
    unique_parents, first_positions = np.unique(parents, return_index=True)
    first_children[unique_parents] = first_positions
    return backend.xp.where(labels < 0, _map_labels(backend, first_children, parent_labels), labels)


def _map_labels(backend: Backend, mapping: np.ndarray, labels: Array) -> Array:
    """Return ``mapping[labels]`` for a host `mapping` and device `labels`. -1 remains."""
    return backend.to_device(np.append(mapping, np.int32(-1)))[labels]


def _get_communities(level: Level) -> Communities:
    assert level.communities is not None
    return level.communities
