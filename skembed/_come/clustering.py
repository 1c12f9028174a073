"""ComE's communities during a fit: the EM iterations, the targets of O3, and the final levels."""

from typing import NamedTuple

import numpy as np

from skembed._attributes.discriminant import AttributeDiscriminant
from skembed._backend.primitives import Array
from skembed._come.mixture import fit_mixture
from skembed._come.objective import INITIAL_NORM, CommunityTargets
from skembed._community.assignment import Communities, RowFeatures, assign_rows, update_assignments
from skembed._community.calibration import calibrate_level
from skembed._community.detection import Detection
from skembed._community.estimation import (
    converge_assignments,
    estimate_communities,
    fill_empty_communities,
    select_communities,
)
from skembed._community.graph import CommunityGraph
from skembed._community.hierarchy import Level, build_hierarchy, get_default_index, order_by_size
from skembed._community.label_updates import make_label_state
from skembed._community.model_selection import score_partition
from skembed._community.resolution_path import Partition
from skembed._community.tracking import PreviousPartition, match_labels
from skembed._graph.csr import CsrArrays

# The weight of a Gaussian's log-density per edge, in units of its mean variance over the
# mean squared norm of the vectors.
GAUSSIAN_WEIGHT = 6.0
# The weight of the attributes' log-likelihood. The fitted labels inflate that of the edges. Near 2,
# k-means on pure noise would describe more than weak communities do.
DISCRIMINANT_WEIGHT = 1.5
MAX_EXHAUSTIVE_COMMUNITIES = 256  # With attributes, up to this many are candidates for every row.


class AttributeEvidence(NamedTuple):
    """The device attribute vectors of the nodes, and the `attribute_weight` in (0, 1]."""

    vectors: Array
    discriminant: AttributeDiscriminant
    weight: float


class Clustering:
    """The default level's labels and Gaussians, starting from a `detection` on `graph`.

    `rows` are the device rows of the training matrix. If `is_fixed_count`, no community is
    removed.

    Attributes
    ----------
    partition : Partition
    gaussians : Gaussians
        Set by `run_em_step`.
    """

    def __init__(
        self,
        graph: CommunityGraph,
        rows: CsrArrays,
        detection: Detection,
        attributes: AttributeEvidence | None,
        covariance_type: str,
        is_fixed_count: bool,
        rng: np.random.Generator,
    ) -> None:
        self._graph, self._backend, self._rows, self._rng = graph, graph.backend, rows, rng
        self._detection, self._attributes = detection, attributes
        self._covariance_type, self._is_fixed_count = covariance_type, is_fixed_count
        self.partition = detection.default_level.partition
        self._identified_fraction = 0.0  # Of the labels' entropy, by the attributes alone.

        # Communities with the same ancestor compete in EM.
        self._block_order = np.arange(self.partition.n_labels)
        if detection.coarser_levels:
            ancestors = self._get_first_member_labels(
                self.partition, detection.coarser_levels[-1].partition
            )
            self._block_order = np.argsort(self._backend.to_host(ancestors), kind="stable")

    def run_em_step(self, vectors: Array) -> None:
        """Fit the Gaussians to float32 or packed `vectors`, and move each node to its best one."""
        communities, assortativity = self._estimate_parameters(vectors)
        state = make_label_state(self._backend, self.partition.labels)
        # Without assortativity, the votes would only add label noise. In a warm start, φ reflects
        # the previous communities, which O3 would reinforce if nodes followed their Gaussians.
        if self._attributes is None and (assortativity == 0 or self._detection.is_warm_start):
            state.is_active[:] = state.labels < 0
        features = self._make_features(vectors)
        update_assignments(self._backend, communities, self._rows, features, state, self._rng)
        self.partition = self.partition._replace(
            labels=self._restore_empty_communities(state.labels)
        )

    def compute_targets(self, vectors: Array) -> CommunityTargets:
        """Return the targets of O3. `run_em_step` must have been called with the same `vectors`."""
        backend, xp, detection = self._backend, self._backend.xp, self._detection
        levels = [level.partition for level in detection.coarser_levels + detection.finer_levels]
        cells = levels[-1] if detection.finer_levels else self.partition
        cell_labels = self._graph.mask_excluded_nodes(cells.labels)
        cell_sums, _ = backend.reduce_moments(vectors, cell_labels, cells.n_labels)
        cell_sizes = xp.bincount(cell_labels + 1, minlength=cells.n_labels + 1)[1:]
        total = xp.zeros(cell_sums.shape, np.float32)
        for level in levels:
            labels = self._get_first_member_labels(cells, level)
            sums, _ = backend.reduce_moments(cell_sums, labels, level.n_labels)
            sizes = xp.bincount(labels, cell_sizes.astype(np.float64), level.n_labels)
            total += (sums / xp.maximum(sizes, 1).astype(np.float32)[:, None])[labels]
        return CommunityTargets(
            self.partition.labels,
            self.gaussians,
            cells.labels,
            total,
            len(levels),
            INITIAL_NORM if self._attributes is None else 1.0,
        )

    def finalize(
        self, vectors: Array, query_rows: CsrArrays, previous: PreviousPartition | None
    ) -> tuple[tuple[Level, ...], np.ndarray]:
        """Converge on the fold-in `vectors`, and return the result of `build_hierarchy`.

        Communities are numbered by decreasing size, or to match the `previous` partition.
        """
        graph, backend, rng = self._graph, self._backend, self._rng
        features = self._make_features(vectors)
        self.run_em_step(vectors)
        communities, assortativity = self._estimate_parameters(vectors)
        if assortativity > 0 or self._attributes is not None:
            communities = self._converge_assignments(communities, features)
        if self._is_fixed_count:
            communities = fill_empty_communities(
                graph, communities, self.partition.labels, query_rows, features
            )

        # Removing a community that no row chooses can change the choice of other rows.
        labels = communities.reference_labels
        while True:
            n_labels = communities.n_communities
            if previous is not None:
                kept = match_labels(
                    previous, backend.to_host(labels), n_labels, self._is_fixed_count
                )
            else:
                kept = order_by_size(graph, Partition(labels, n_labels), self._is_fixed_count)
            communities = select_communities(graph, communities, kept)
            labels = assign_rows(backend, communities, query_rows, features)
            if self._is_fixed_count or graph.sum_by_label(labels, len(kept))[kept >= 0].all():
                break

        levels, hierarchy = build_hierarchy(
            graph, self._detection, communities, labels, self._rows, query_rows, rng
        )
        index = get_default_index(levels)
        # The reliability is that of the edges alone, and the attributes correct some of the rest.
        reliability = 1 - (1 - self._detection.reliability) * (1 - self._identified_fraction)
        calibrated = calibrate_level(graph, levels[index], features, reliability, rng)
        return (*levels[:index], calibrated, *levels[index + 1 :]), hierarchy

    def _converge_assignments(self, communities: Communities, features: RowFeatures) -> Communities:
        """Iterate the E-step. A warm start drops the Gaussians if that raises the modularity."""
        graph, candidates = self._graph, [communities]
        if self._detection.is_warm_start and self._attributes is None:
            candidates.append(communities._replace(gaussian_weight=0.0))
        results = [
            converge_assignments(graph, candidate, self._rows, features, self._rng)
            for candidate in candidates
        ]

        def compute_modularity(result: Communities) -> float:
            partition = Partition(result.reference_labels, result.n_communities)
            return score_partition(graph.merge_components(), partition).modularity[0]

        return results[0] if len(results) == 1 else max(results, key=compute_modularity)

    def _make_features(self, vectors: Array) -> RowFeatures:
        if vectors.dtype == np.uint32:
            return RowFeatures(packed_vectors=vectors)
        if self._attributes is None:
            return RowFeatures(vectors)
        return RowFeatures(vectors, self._attributes.vectors)

    def _estimate_parameters(self, vectors: Array) -> tuple[Communities, float]:
        """Run the M-step. Also return the assortativity of `estimate_communities`."""
        graph, (labels, n_labels) = self._graph, self.partition
        communities, assortativity = estimate_communities(graph, self.partition)
        if self._is_fixed_count and not self._detection.has_communities:
            assortativity = 0.0  # The labels fit only the noise of the edges.
        labels = graph.mask_excluded_nodes(labels)
        self.gaussians = gaussians = fit_mixture(
            self._backend, vectors, labels, self._block_order, self._covariance_type
        )
        variances = gaussians.variances
        communities = communities._replace(
            means=gaussians.means.astype(np.float32),
            whiteners=gaussians.map_variances(lambda eigenvalues: eigenvalues**-0.5),
            log_normalizers=-np.log(variances, dtype=np.float64).sum(axis=1) / 2,
        )
        if self._attributes is None:
            # The vectors summarize the edges, so they are only as informative as those are.
            mean_squares = communities.weights @ (gaussians.means**2 + variances / 2).sum(axis=1)
            gaussian_weight = (
                GAUSSIAN_WEIGHT * assortativity * float(variances.mean() / mean_squares)
            )
            return communities._replace(gaussian_weight=gaussian_weight), assortativity

        _, discriminant, weight = self._attributes
        slopes, intercepts, information = discriminant.fit(labels, n_labels)
        edge_weight, attribute_weight = min(2 - 2 * weight, 1), min(2 * weight, 1)
        # The vectors are mostly attributes, and mostly noise if those do not identify the labels.
        entropy = -graph.n_nodes * (communities.weights @ communities.log_priors)
        identified_fraction = min(information / (entropy + 1e-9), 1) if edge_weight else 1
        self._identified_fraction = identified_fraction
        scale = np.float32(DISCRIMINANT_WEIGHT * attribute_weight)
        is_exhaustive = n_labels <= MAX_EXHAUSTIVE_COMMUNITIES
        communities = communities._replace(
            candidate_threshold=0.0 if is_exhaustive else communities.candidate_threshold,
            vote_weight=float(edge_weight),
            gaussian_weight=float(GAUSSIAN_WEIGHT * identified_fraction**2 * variances.mean()),
            slopes=scale * slopes,
            intercepts=scale * intercepts,
        )
        return communities, assortativity

    def _restore_empty_communities(self, labels: Array) -> Array:
        """With a fixed count, give a community that `labels` leaves empty its previous members."""
        previous_labels, n_labels = self.partition
        if not self._is_fixed_count:
            return labels
        is_empty = np.append(self._graph.sum_by_label(labels, n_labels) == 0, False)
        is_restored = self._backend.to_device(is_empty)[previous_labels]
        return self._backend.xp.where(is_restored, previous_labels, labels)

    def _get_first_member_labels(self, groups: Partition, partition: Partition) -> Array:
        """Return the label in `partition` of the first node of each of the `groups`."""
        indptr, members = self._backend.group_by_label(*groups)
        return partition.labels[members[self._backend.xp.minimum(indptr[:-1], len(members) - 1)]]
