"""The criteria that choose among partitions: description length, modularity and held-out edges."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr, rel_entr

from skembed._backend.primitives import Array
from skembed._community.edge_weights import weight_edges
from skembed._community.graph import CommunityGraph, make_community_graph
from skembed._community.leiden import get_group_labels
from skembed._community.resolution_path import Partition, trace_resolution_path

MODULARITY_EXPONENT = 6  # See `PartitionScores.discounted_gain`.
# Scores within this fraction of the best are averaged, so that a near tie gives every seed about
# the same resolution.
SCORE_TOLERANCE = 0.02
N_FOLDS, MAX_EVALUATED_FOLDS = 16, 4
MIN_HELD_OUT_EDGES = 500  # A small graph evaluates further folds to reach this number.
MIN_Z_SCORE = 4.0  # Of held-out edges, for a component to have communities.

# Maps a graph to a device table of unit vectors.
type GraphEmbedder = Callable[[CommunityGraph], Array]


class PartitionScores(NamedTuple):
    """How well a partition describes the edges. Each array has shape (..., n_components).

    Attributes
    ----------
    modularity : ndarray
        At resolution 1.
    information : ndarray
        The nats that the partition saves in the description of all edges.
    cost : ndarray
        The nats that describe the communities of all nodes.
    """

    modularity: np.ndarray
    information: np.ndarray
    cost: np.ndarray

    @property
    def gain(self) -> np.ndarray:
        """The reduction in description length. No partition of a random graph has any."""
        return self.information - self.cost

    @property
    def discounted_gain(self) -> np.ndarray:
        """The gain times a power of the modularity. The gain alone favors very fine partitions."""
        return self.gain * np.maximum(self.modularity, 0) ** MODULARITY_EXPONENT

    def compute_selection_scores(self, resolutions: np.ndarray) -> np.ndarray:
        """Return the criterion for the default level. The first axis is along `resolutions`.

        It is the discounted gain. But if the most informative partition persists while the
        resolution falls by a factor of 4, no other one scores.
        """
        scores = self.discounted_gain
        is_most_informative = (self.information == self.information.max(axis=0)) & (scores > 0)
        log_resolutions = np.broadcast_to(np.log2(resolutions)[:, None], scores.shape)
        highest = np.max(log_resolutions, axis=0, where=is_most_informative, initial=-np.inf)
        lowest = np.min(log_resolutions, axis=0, where=is_most_informative, initial=np.inf)
        is_persistent = highest - lowest > 1.99
        return scores * (is_most_informative | ~is_persistent)


class HeldOutScores(NamedTuple):
    """Cross-validated modularity. Each array has shape (n_resolutions, n_components).

    Attributes
    ----------
    observed, expected : ndarray
        The number of held-out edges inside communities, and its mean under the null model.
    variance : ndarray
        The variance of that number under the null model.
    n_edges : ndarray
        The number of held-out edges.
    """

    observed: np.ndarray
    expected: np.ndarray
    variance: np.ndarray
    n_edges: np.ndarray

    @property
    def modularity(self) -> np.ndarray:
        """The modularity of the held-out edges."""
        return (self.observed - self.expected) / np.maximum(self.n_edges, 1)

    @property
    def z_scores(self) -> np.ndarray:
        """The excess of internal edges, in standard deviations of the null model."""
        return (self.observed - self.expected) / np.sqrt(self.variance + 1)


def compute_edge_information(
    observed: np.ndarray, expected: np.ndarray, groups: np.ndarray, n_groups: int
) -> np.ndarray:
    """Return the nats per edge by which a planted partition beats the null model, in each group.

    `observed` and `expected`, of shape (n_communities,), are the fractions of a group's edges that
    are inside each of its communities, in the graph and under the null model. The result is their
    Kullback–Leibler divergence, negated if fewer edges are internal than expected.
    """
    total_observed = np.bincount(groups, observed, n_groups)
    total_expected = np.bincount(groups, expected, n_groups)
    divergence = np.bincount(groups, rel_entr(observed, np.maximum(expected, 1e-300)), n_groups)
    divergence += rel_entr(np.maximum(1 - total_observed, 0), np.maximum(1 - total_expected, 1e-9))
    return divergence * np.sign(total_observed - total_expected)


def score_partition(graph: CommunityGraph, partition: Partition) -> PartitionScores:
    """Score `partition` in each component. No community may span two of `graph.components`.

    Nodes labeled -1 are not part of the null model, so they may have no edges to the other nodes.
    """
    components, n_components = graph.components, len(graph.components.sizes)
    volumes, internal_weights = graph.compute_volumes(*partition)
    label_components = _get_label_components(graph, partition)
    totals = np.maximum(np.bincount(label_components, volumes, n_components), np.finfo(float).tiny)
    assigned_fractions = totals / np.maximum(components.volumes, totals)
    volumes, observed = (sums / totals[label_components] for sums in (volumes, internal_weights))
    information = compute_edge_information(observed, volumes**2, label_components, n_components)
    sizes = components.sizes
    if assigned_fractions[sizes > 0].min() < 1:
        sizes = np.bincount(label_components, graph.sum_by_label(*partition), n_components)
    return PartitionScores(
        # Rounding makes the modularity of an undivided component exactly 0.
        modularity=np.bincount(label_components, observed - volumes**2, n_components).round(9),
        information=assigned_fractions * components.effective_edge_counts * information,
        cost=sizes * np.bincount(label_components, entr(volumes), n_components),
    )


def score_path(graph: CommunityGraph, path: Sequence[Partition]) -> PartitionScores:
    """Return the scores of each partition of `path`, in arrays of shape (len(path), ...)."""
    scores = [score_partition(graph, path[0])]
    for previous, partition in pairwise(path):
        scores.append(scores[-1] if partition is previous else score_partition(graph, partition))
    return PartitionScores(*map(np.array, zip(*scores, strict=True)))


def choose_resolutions(resolutions: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the best resolution for each column of `scores`, or 0 if no score is positive.

    `scores` has shape (n_resolutions, n_components). Near ties are averaged geometrically.
    """
    best_scores = scores.max(axis=0)
    is_positive = best_scores > 0
    relative_scores = scores[:, is_positive] / best_scores[is_positive]
    weights = np.exp((relative_scores - 1) / SCORE_TOLERANCE)
    best_resolutions = np.zeros(len(best_scores))
    best_resolutions[is_positive] = np.exp(np.log(resolutions) @ weights / weights.sum(axis=0))
    return best_resolutions


def cross_validate_path(
    graph: CommunityGraph, embed: GraphEmbedder, resolutions: np.ndarray, rng: np.random.Generator
) -> HeldOutScores:
    """Repeat the embedding and the resolution path without a fold of the edges, and score it.

    A partition's own edges overstate its quality, by so much that a random graph seems to have
    communities. Held-out bridges are not scored, since no method can predict them.
    """
    backend, components = graph.backend, graph.components
    n_components, node_components = len(components.sizes), backend.to_host(components.labels)
    upper = sparse.triu(graph.adjacency, k=1, format="coo")
    folds = rng.permutation(upper.nnz) % N_FOLDS
    totals = np.zeros((4, len(resolutions), n_components))
    for fold in range(min(N_FOLDS, upper.nnz - 1)):
        is_training = folds != fold
        coordinates = upper.row[is_training], upper.col[is_training]
        training = sparse.csr_array((upper.data[is_training], coordinates), upper.shape)
        training = sparse.csr_array(training + training.T)
        training_graph = make_community_graph(backend, training)
        weighted = weight_edges(training_graph, embed(training_graph))

        training_components = backend.to_host(training_graph.components.labels)
        sources, targets = upper.row[~is_training], upper.col[~is_training]
        is_scored = training_components[sources] == training_components[targets]
        sources, targets = sources[is_scored], targets[is_scored]
        null_volumes = training_graph.components.volumes[training_components[sources]]
        path = trace_resolution_path(backend, weighted, resolutions, rng)
        for index, partition in enumerate(path):
            labels = backend.to_host(partition.labels)
            volumes = training_graph.sum_by_label(*partition, training_graph.degrees)
            expected = (volumes[labels[sources]] + volumes[labels[targets]]) / (2 * null_volumes)
            terms = labels[sources] == labels[targets], expected, expected * (1 - expected), None
            for total, values in zip(totals, terms, strict=True):
                total[index] += np.bincount(node_components[sources], values, n_components)
        # Four folds double the z-score of one, so below half of the threshold they would not help.
        z_score = HeldOutScores(*totals).z_scores.max()
        is_negative = z_score < MIN_Z_SCORE / 2 or fold + 1 >= MAX_EVALUATED_FOLDS
        if z_score > MIN_Z_SCORE or (is_negative and np.sum(folds <= fold) >= MIN_HELD_OUT_EDGES):
            break
    return HeldOutScores(*totals)


def _get_label_components(graph: CommunityGraph, partition: Partition) -> np.ndarray:
    """Return the component of each community, on the host."""
    backend, (labels, n_labels) = graph.backend, partition
    components = get_group_labels(backend, graph.components.labels, labels + 1, n_labels + 1)
    return backend.to_host(components)[1:]
