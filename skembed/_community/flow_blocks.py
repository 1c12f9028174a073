"""Groups that the direction of the edges defines, as a directed stochastic block model.

An edge of a node in group k leads to group l, or comes from it, with a probability that depends
only on k. Unlike a community, such a group need not have internal edges. An iteration of EM is
O(n_edges + n_nodes * n_groups²).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import entr, rel_entr, softmax
from sklearn.cluster import KMeans

from skembed._backend.kernels import PANEL_WIDTH
from skembed._backend.primitives import Array, Backend
from skembed._community.hierarchy import Posterior
from skembed._embedding.directed_rows import DirectedRows
from skembed._utils.records import check_array, check_field

MAX_FLOW_GROUPS = PANEL_WIDTH  # The width of `FlowBlocks.label_table`.
MAX_SAMPLE_SIZE = 4096
N_TRIAL_ITERATIONS, MAX_ITERATIONS = 2, 20  # Before and after the comparison with the communities.
MIN_MOVED_FRACTION = 1e-3
PSEUDOCOUNT = 0.5


class FlowBlocks(NamedTuple):
    """The parameters of the E-step.

    Attributes
    ----------
    label_table : ndarray of shape (n_nodes + 1, MAX_FLOW_GROUPS // 2)
        Embedding table of the one-hot group for which an edge of each fitted node counts.
    edge_counts : float64 array of shape (n_groups, 2 * n_groups)
        Each group's number of edges to each group, followed by its number of edges from each.
    sizes : float64 array of shape (n_groups,)
    """

    label_table: np.ndarray
    edge_counts: np.ndarray
    sizes: np.ndarray

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return len(self.sizes)

    @classmethod
    def fit(
        cls, backend: Backend, rows: DirectedRows, labels: np.ndarray, n_groups: int
    ) -> tuple[Self, np.ndarray]:
        """Run the M-step for the host `labels` of the square graph `rows`, and then the E-step.

        Returns the parameters, with `label_table` on the device, and the new host labels.
        """
        labels = np.where(_find_non_leaves(rows), labels, -1)
        one_hot = backend.allocate_table(n_groups, MAX_FLOW_GROUPS)
        backend.pack_rows(backend.to_device(np.eye(n_groups, dtype=np.float32)), one_hot[:-1])
        label_table = backend.gather_rows(backend.to_host(one_hot), labels)
        counts = _count_edges(backend, rows, label_table, n_groups)
        sums, _ = backend.reduce_moments(
            counts, backend.to_device(labels.astype(np.int32)), n_groups
        )
        sizes = np.bincount(labels + 1, minlength=n_groups + 1)[1:]
        blocks = cls(
            label_table, backend.to_host(sums).astype(np.float64), sizes.astype(np.float64)
        )
        return blocks, blocks._score_counts(backend, counts, True)[0]

    def predict_labels(self, backend: Backend, rows: DirectedRows) -> np.ndarray:
        """Return the most probable group of each of `rows`, or -1 if it has no edge to any."""
        counts = _count_edges(backend, rows, self.label_table, self.n_groups)
        return self._score_counts(backend, counts, rows.has_in_edges)[0]

    def compute_posterior(self, backend: Backend, rows: DirectedRows) -> Posterior:
        """Return the posterior of `rows`. Every group is a candidate of every assigned row."""
        counts = _count_edges(backend, rows, self.label_table, self.n_groups)
        labels, scores = self._score_counts(backend, counts, rows.has_in_edges)
        is_assigned = labels >= 0
        probabilities = softmax(scores.astype(np.float64), axis=1) * is_assigned[:, None]
        return Posterior(
            labels, sparse.csr_array(probabilities), 1.0 * ~is_assigned, np.zeros(len(labels))
        )

    def sum_information(
        self, backend: Backend, rows: DirectedRows, labels: np.ndarray
    ) -> tuple[float, float]:
        """Return the nats that the `labels` of `rows` save on their edges, and the edge count."""
        counts = backend.to_host(_count_edges(backend, rows, self.label_table, self.n_groups))
        log_ratios = self._compute_log_ratios(rows.has_in_edges)[labels] * (labels >= 0)[:, None]
        return float(np.sum(counts * log_ratios)), float(rows.degrees.sum())

    def compute_gains(self) -> tuple[float, float]:
        """Return the reductions in description length of the edges' endpoints and directions.

        The first is relative to the directed configuration model. The second is relative to a
        random direction for each edge of the undirected graph.
        """
        counts = self.edge_counts[:, : self.n_groups]
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
        cost = self.sizes.sum() * entr(self.sizes / max(self.sizes.sum(), 1)).sum()
        return (
            float(rel_entr(counts, expected).sum() - cost),
            float(rel_entr(counts, (counts + counts.T) / 2).sum() - cost),
        )

    def check_fields(self, n_nodes: int, n_groups: int) -> None:
        """Raise ValueError if a field's dtype, shape or range is inconsistent with these sizes."""
        check_field("sizes", n_groups <= MAX_FLOW_GROUPS, f"expected at most {MAX_FLOW_GROUPS}")
        check_array("label_table", self.label_table, np.uint32, n_nodes + 1, MAX_FLOW_GROUPS // 2)
        check_array("edge_counts", self.edge_counts, np.float64, n_groups, 2 * n_groups)
        check_array("sizes", self.sizes, np.float64, n_groups)

    def _compute_log_ratios(self, has_in_edges: bool) -> np.ndarray:
        """Return log(P(kind of edge | group) / P(kind of edge)), in the shape of `edge_counts`.

        Unless `has_in_edges`, the probabilities are conditional on the edge being an out-edge.
        """
        n_kinds = (1 + has_in_edges) * self.n_groups
        counts = self.edge_counts[:, :n_kinds] + PSEUDOCOUNT
        log_ratios = np.zeros(self.edge_counts.shape)
        log_ratios[:, :n_kinds] = np.log(
            counts * counts.sum() / np.outer(counts.sum(axis=1), counts.sum(axis=0))
        )
        return log_ratios

    def _score_counts(
        self, backend: Backend, counts: Array, has_in_edges: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the host labels and (n_rows, n_groups) log-posteriors for `_count_edges`."""
        multiply_counts = backend.prepare_matmul(self._compute_log_ratios(has_in_edges).T)
        log_priors = np.log(self.sizes, out=np.full(self.n_groups, -np.inf), where=self.sizes > 0)
        scores = backend.to_host(multiply_counts(counts)) + log_priors.astype(np.float32)
        return np.where(backend.to_host(counts.any(axis=1)), scores.argmax(axis=1), -1), scores


def find_flow_groups(
    backend: Backend,
    rows: DirectedRows,
    flow_vectors: np.ndarray,
    community_labels: np.ndarray,
    previous_labels: np.ndarray | None,
    n_groups: int,
    has_attributes: bool,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """Return the labels of `n_groups` flow groups, or None if the communities describe more.

    EM starts from k-means on the nodes' host `flow_vectors`, or from the `previous_labels` of a
    warm start if they are better. `community_labels` is the competing partition, and
    `has_attributes` tells whether attributes informed it.
    """
    is_non_leaf = _find_non_leaves(rows)
    if np.count_nonzero(is_non_leaf) < n_groups:
        return None
    community_gain = FlowBlocks.fit(backend, rows, community_labels, n_groups)[0].compute_gains()[0]

    def compute_flow_gain(blocks: FlowBlocks) -> float:
        endpoint_gain, direction_gain = blocks.compute_gains()
        # Most graphs can be split into senders and receivers, which their degrees already explain.
        # Such a split must not displace communities, and neither must a split without direction.
        has_communities = community_gain > 0 or has_attributes
        return min(endpoint_gain, direction_gain) if has_communities else direction_gain

    initial_labels = [_cluster_vectors(flow_vectors, is_non_leaf, n_groups, rng)]
    if previous_labels is not None:
        initial_labels.append(previous_labels)
    trials = [
        _run_em(backend, rows, labels, n_groups, N_TRIAL_ITERATIONS) for labels in initial_labels
    ]
    blocks, labels = max(trials, key=lambda trial: compute_flow_gain(trial[0]))
    if compute_flow_gain(blocks) <= max(community_gain, 0):
        return None
    return _run_em(backend, rows, labels, n_groups, MAX_ITERATIONS)[1]


def _find_non_leaves(rows: DirectedRows) -> np.ndarray:
    """Return the mask of the nodes that the M-step counts.

    A leaf's group follows from its neighbor's, and thousands of them on one node would dominate.
    """
    return rows.neighbor_counts > 1


def _run_em(
    backend: Backend, rows: DirectedRows, labels: np.ndarray, n_groups: int, max_iterations: int
) -> tuple[FlowBlocks, np.ndarray]:
    """Iterate `FlowBlocks.fit` until few nodes move, and return its last result."""
    for _ in range(max_iterations):
        previous_labels = labels
        blocks, labels = FlowBlocks.fit(backend, rows, labels, n_groups)
        if np.mean(labels != previous_labels) < MIN_MOVED_FRACTION:
            break
    return blocks, labels


def _cluster_vectors(
    vectors: np.ndarray, is_included: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Return k-means labels that are fitted on a sample, with -1 unless a node `is_included`."""
    nodes = np.flatnonzero(is_included)
    sample = vectors[rng.choice(nodes, min(len(nodes), MAX_SAMPLE_SIZE), replace=False)]
    sample += 1e-4 * rng.standard_normal(sample.shape, np.float32)  # Separates equal rows.
    k_means = KMeans(n_clusters, n_init=4, max_iter=20, random_state=rng.integers(2**31))
    return np.where(is_included, k_means.fit(sample).predict(vectors), -1)


def _count_edges(backend: Backend, rows: DirectedRows, label_table: Array, n_groups: int) -> Array:
    """Return the float32 (n_rows, 2 * n_groups) numbers of edges to and from each group.

    A row's weights in each direction are scaled to a mean of 1.
    """
    counts = backend.zeros((rows.n_rows, 2 * n_groups))
    table, degrees = backend.to_device((label_table, rows.degrees.astype(np.float32)))

    def fill_chunk(chunk: slice) -> None:
        for direction, graph in enumerate((rows.outgoing, rows.incoming)):
            fractions = backend.fold_in(graph, chunk, table, 0)[:, :n_groups]
            columns = slice(direction * n_groups, (direction + 1) * n_groups)
            counts[chunk, columns] = fractions * degrees[direction, chunk, None]

    backend.run_row_chunks(fill_chunk, rows.n_rows, MAX_FLOW_GROUPS)
    return counts
