"""The E-step: the posterior community of a row of edges. Training and all queries share it.

A row with total weight w and effective degree n joins the candidate k with the highest score

    log_priors[k]
    + n · vote_weight · edge_log_odds[k] · (the fraction of w that goes to reference nodes of k)
    + n · gaussian_weight · (the log-density of k's Gaussian at the row's vector)
    + attributes · slopes[k] + intercepts[k].

The second term is the log-likelihood ratio of a planted partition model. The candidates are the
communities of the row's neighbors, so the cost is O(n_edges) whatever the number of communities.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._backend.accumulator import (
    HashTable,
    LabelAccumulator,
    accumulate_row,
    get_item,
    get_weight,
    open_table,
    pop_item,
)
from skembed._backend.graph_primitives import compute_indptr
from skembed._backend.kernels import Workspace
from skembed._backend.primitives import Array, Backend
from skembed._backend.simd import HIGH_HALF_MASK, get_lane_range
from skembed._community.label_updates import (
    ALL_NODES,
    LabelState,
    NodeBatch,
    claim_node,
    get_batch_numbers,
    make_label_state,
    propose_labels,
    submit_proposal,
    update_labels,
)
from skembed._graph.csr import CsrArrays, reduce_rows
from skembed._utils.jit import inline, inline_reduction, kernel

_NO_VECTORS = np.empty((0, 0), np.float32)
_NO_LABELS = np.empty(0, np.int32)


class Communities(NamedTuple):
    """The parameters of the E-step at one level of the hierarchy.

    Attributes
    ----------
    reference_labels : int32 array of shape (n_nodes,)
        The community for which an edge to each fitted node votes, or -1.
    weights, log_priors, edge_log_odds : float64 arrays of shape (n_communities,)
        `weights` is the prior distribution of the communities that are not candidates.
    candidate_threshold : float
        A candidate needs this fraction of the highest vote. With 0, all communities are candidates,
        which requires `RowFeatures.vectors`.
    vote_weight, gaussian_weight : float
    means : float32 array of shape (n_communities, n_dimensions)
        Empty if `gaussian_weight` is 0.
    whiteners : float32 array of shape (n_communities or 1, 1 or n_dimensions, n_dimensions)
        Diagonals or matrices W with Wᵀ W = Σ⁻¹.
    log_normalizers : float64 array of shape (n_communities,)
        Each Gaussian's log-density at its mean, up to a constant.
    slopes, intercepts : float32 arrays of shape (n_communities, n_dimensions) and (n_communities,)
        The linear discriminant of the node attributes, or empty arrays.
    inverse_temperature, dispersion : float
        In probabilities, scores are multiplied by `inverse_temperature / (1 + dispersion * n)`.
        `dispersion` is the correlation between the edges of a row.
    mean_confidence : float
        The mean posterior probability of a fitted node's label.
    """

    reference_labels: np.ndarray
    weights: np.ndarray
    log_priors: np.ndarray
    edge_log_odds: np.ndarray
    candidate_threshold: float
    vote_weight: float = 1.0
    gaussian_weight: float = 0.0
    means: np.ndarray = _NO_VECTORS
    whiteners: np.ndarray = np.empty((0, 0, 0), np.float32)
    log_normalizers: np.ndarray = np.empty(0)
    slopes: np.ndarray = _NO_VECTORS
    intercepts: np.ndarray = np.empty(0, np.float32)
    inverse_temperature: float = 1.0
    dispersion: float = 0.0
    mean_confidence: float = 1.0

    @property
    def n_communities(self) -> int:
        """The number of communities."""
        return len(self.weights)


class RowFeatures(NamedTuple):
    """The inputs of the E-step other than the edges. Unused ones are empty.

    Attributes
    ----------
    vectors, attributes : float32 arrays of shape (n_rows, n_dimensions)
    parent_labels : int32 array of shape (n_rows,)
        Each row's label at the next coarser level. Only its children are candidates.
    parents : int32 array of shape (n_communities,)
        Each community's label at the next coarser level.
    packed_vectors : uint32 array of shape (n_rows, n_dimensions // 2)
        Rows of an embedding table, in place of `vectors`.
    """

    vectors: np.ndarray = _NO_VECTORS
    attributes: np.ndarray = _NO_VECTORS
    parent_labels: np.ndarray = _NO_LABELS
    parents: np.ndarray = _NO_LABELS
    packed_vectors: np.ndarray = np.empty((0, 0), np.uint32)


class Evidence(NamedTuple):
    """The candidates of each row, in CSR form.

    Attributes
    ----------
    indptr, candidates, scores : arrays
        The candidates and their scores. Unused positions at the end of a row hold the label -1.
    max_votes : array of shape (n_rows,)
        The highest vote of any community, in nats.
    degrees : array of shape (n_rows,)
        The effective number of edges.
    """

    indptr: np.ndarray
    candidates: np.ndarray
    scores: np.ndarray
    max_votes: np.ndarray
    degrees: np.ndarray


_NO_EVIDENCE = Evidence(np.empty(0, np.int64), _NO_LABELS, np.empty(0), np.empty(0), np.empty(0))


def assign_rows(
    backend: Backend,
    communities: Communities,
    rows: CsrArrays,
    features: RowFeatures,
    is_active: Array = None,
) -> Array:
    """Return the int32 label of each of the device `rows`, or -1 if it has no candidate.

    If `is_active` is given, all other rows get -1.
    """
    state = make_label_state(backend, backend.xp.full(len(rows.indptr) - 1, -1, np.int32))
    if is_active is not None:
        state.is_active[:] = is_active
    statistics = _prepare_statistics(backend, communities, features)
    n_labels = communities.n_communities
    propose_labels(
        backend, _propose_communities, rows, state, ALL_NODES, *statistics, n_labels=n_labels
    )
    return state.proposals


def update_assignments(
    backend: Backend,
    communities: Communities,
    rows: CsrArrays,
    features: RowFeatures,
    state: LabelState,
    rng: np.random.Generator,
) -> None:
    """Run one pass of the E-step over the active fitted nodes, whose labels are the references.

    A node without a candidate keeps its label.
    """
    communities = communities._replace(reference_labels=state.labels)
    statistics = _prepare_statistics(backend, communities, features)
    n_labels = communities.n_communities
    update_labels(backend, _propose_communities, rows, state, rng, *statistics, n_labels=n_labels)


def collect_evidence(
    backend: Backend, communities: Communities, rows: CsrArrays, features: RowFeatures
) -> tuple[Array, Evidence]:
    """Return the labels of `assign_rows` on the device, and the `Evidence` on the host."""
    xp, n_rows, n_communities = backend.xp, len(rows.indptr) - 1, communities.n_communities
    capacities = xp.full(n_rows, n_communities)
    if communities.candidate_threshold > 0:
        capacities = xp.minimum(capacities, xp.diff(rows.indptr))
    indptr = compute_indptr(backend, capacities)
    size = int(indptr[-1])
    candidates = xp.full(size, -1, np.int32)
    evidence = Evidence(indptr, candidates, xp.empty(size), xp.zeros(n_rows), xp.ones(n_rows))
    state = make_label_state(backend, xp.full(n_rows, -1, np.int32))
    statistics = *backend.to_device((communities, features)), evidence
    propose_labels(
        backend, _propose_communities, rows, state, ALL_NODES, *statistics, n_labels=n_communities
    )

    indptr, candidates, scores, max_votes, degrees = map(backend.to_host, evidence)
    is_used = candidates >= 0
    indptr = np.append(0, np.cumsum(is_used))[indptr]
    return state.proposals, Evidence(
        indptr, candidates[is_used], scores[is_used], max_votes, degrees
    )


def compute_probabilities(
    communities: Communities, labels: np.ndarray, evidence: Evidence
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the probabilities of each row's candidates, and its residual scale.

    The probability of any other community is its weight times the residual scale. The arguments
    are on the host.
    """
    indptr, candidates, scores, max_votes, degrees = evidence
    weights, row_lengths = communities.weights, np.diff(indptr)
    scales = communities.inverse_temperature / (1 + communities.dispersion * degrees)
    margins = reduce_rows(np.maximum, scores, indptr).repeat(row_lengths) - scores
    odds = np.exp(-scales.repeat(row_lengths) * margins)
    # The other communities got no votes, and none of them is as probable as the label.
    residual_odds = np.exp(-scales * max_votes) / weights[labels]
    residual_odds = np.minimum(residual_odds, 0.999 / weights.max())
    residual_weights = np.maximum(1 - reduce_rows(np.add, weights[candidates], indptr), 0)
    totals = reduce_rows(np.add, odds, indptr) + np.maximum(
        residual_odds * residual_weights, 1e-300
    )
    entries = odds / totals.repeat(row_lengths), candidates, indptr
    return sparse.csr_array(entries, (len(labels), len(weights))), residual_odds / totals


def _prepare_statistics(backend: Backend, communities: Communities, features: RowFeatures) -> tuple:
    """Return the last arguments of `_propose_communities`, for a call that stores no evidence."""
    no_evidence = Evidence(*(backend.xp.empty(0, array.dtype) for array in _NO_EVIDENCE))
    return *backend.to_device((communities, features)), no_evidence


@inline
def _get_coordinates(features: RowFeatures, row: int, column: np.uint64) -> tuple:
    """Return the coordinate `column` of the row's vector, and the one half a vector later."""
    index = np.uint64(row)
    if features.packed_vectors.shape[0] > 0:
        word = features.packed_vectors[index, column]
        high, low = np.uint32(word & HIGH_HALF_MASK), np.uint32(word << 16)
        return np.uint32(high).view(np.float32), np.uint32(low).view(np.float32)
    n_words = np.uint64(features.vectors.shape[1] >> 1)
    return features.vectors[index, column], features.vectors[index, column + n_words]


@inline_reduction
def _compute_mahalanobis(
    features: RowFeatures, row: int, mean: np.ndarray, whitener: np.ndarray
) -> np.float32:
    """Return |whitener @ (x - mean)|² for the row's x. A `whitener` with one row is a diagonal."""
    squared_norm, n_words = np.float32(0), np.uint64(mean.shape[0] >> 1)
    if whitener.shape[0] == 1:
        for column in range(n_words):
            high, low = _get_coordinates(features, row, column)
            high = (high - mean[column]) * whitener[0, column]
            low = (low - mean[column + n_words]) * whitener[0, column + n_words]
            squared_norm += high * high + low * low
        return squared_norm
    for axis in range(whitener.shape[0]):
        whitened = np.float32(0)
        for column in range(n_words):
            high, low = _get_coordinates(features, row, column)
            whitened += (high - mean[column]) * whitener[axis, column]
            whitened += (low - mean[column + n_words]) * whitener[axis, column + n_words]
        squared_norm += whitened * whitened
    return squared_norm


@inline_reduction
def _compute_dot_product(left: np.ndarray, right: np.ndarray) -> np.float32:
    product = np.float32(0)
    for column in range(left.shape[0]):
        product += left[column] * right[column]
    return product


@inline
def _compute_effective_degree(rows: CsrArrays, row: int) -> tuple[float, float]:
    """Return Kish's effective number of edges of `row`, and that number per unit of weight."""
    if rows.indptr[row] == rows.indptr[row + 1] or rows.data.shape[0] == 0:
        return max(np.float64(rows.indptr[row + 1] - rows.indptr[row]), 1.0), 1.0
    total, total_of_squares = 0.0, 0.0
    for edge in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        weight = np.float64(rows.data[edge])
        total += weight
        total_of_squares += weight * weight
    return total * total / total_of_squares, total / total_of_squares


@inline
def _is_eligible(features: RowFeatures, row: int, label: int) -> bool:
    """Return whether `label` is a community, and a child of the row's parent if there is one."""
    if label < 0:
        return False
    return features.parents.shape[0] == 0 or features.parents[label] == features.parent_labels[row]


@inline
def _score_features(
    communities: Communities, features: RowFeatures, row: int, label: int, degree: float
) -> float:
    """Return the Gaussian term and the attribute term of the score."""
    score = 0.0
    if communities.gaussian_weight > 0:
        whitener = communities.whiteners[min(label, communities.whiteners.shape[0] - 1)]
        distance = _compute_mahalanobis(features, row, communities.means[label], whitener)
        log_density = communities.log_normalizers[label] - distance / 2
        score += degree * communities.gaussian_weight * log_density
    if communities.slopes.shape[0] > 0:
        product = _compute_dot_product(features.attributes[row], communities.slopes[label])
        if product != 0:  # Unknown attributes are encoded as zeros.
            score += product + communities.intercepts[label]
    return score


@inline
def _assign_row(
    accumulator: LabelAccumulator,
    table: HashTable,
    n_labels: int,
    rows: CsrArrays,
    row: int,
    communities: Communities,
    features: RowFeatures,
    evidence: Evidence,
) -> np.int64:
    """Return the best candidate of `row`, or -1. `table` holds its weight to `n_labels` labels."""
    degree, edges_per_weight = _compute_effective_degree(rows, row)
    max_vote, second_vote, top_label = -1.0, -1.0, np.int64(-1)
    for position in range(n_labels):
        label, weight = get_item(accumulator, table, position)
        if _is_eligible(features, row, label):
            vote = weight * edges_per_weight * communities.edge_log_odds[np.uint64(label)]
            top_label += (vote > max_vote) * (label - top_label)
            max_vote, second_vote = max(max_vote, vote), max(second_vote, min(max_vote, vote))
    max_vote = max(max_vote, 0.0)
    is_exhaustive = False
    if communities.candidate_threshold == 0:
        is_exhaustive = _compute_dot_product(features.vectors[row], features.vectors[row]) > 0
    if is_exhaustive:
        n_labels = communities.weights.shape[0]
    has_alternative = is_exhaustive or second_vote >= communities.candidate_threshold * max_vote

    stores_evidence = evidence.indptr.shape[0] > 0
    if not has_alternative and not stores_evidence:
        return top_label
    best_label, best_score, n_candidates = np.int64(-1), -np.inf, 0
    for position in range(n_labels):
        if is_exhaustive:
            label, weight = np.int64(position), get_weight(accumulator, table, position)
        else:
            label, weight = get_item(accumulator, table, position)
        if not _is_eligible(features, row, label):
            continue
        vote = weight * edges_per_weight * communities.edge_log_odds[label]
        if vote < communities.candidate_threshold * max_vote:
            continue
        score = communities.log_priors[label] + communities.vote_weight * vote
        if has_alternative:
            score += _score_features(communities, features, row, label, degree)
        if score > best_score:
            best_label, best_score = np.int64(label), score
        if stores_evidence:
            entry = evidence.indptr[row] + n_candidates
            evidence.candidates[entry], evidence.scores[entry] = label, score
            n_candidates += 1
    if stores_evidence:
        evidence.max_votes[row], evidence.degrees[row] = max_vote, degree
    return best_label


@kernel
def _propose_communities(
    start: int,
    stop: int,
    workspace: Workspace,
    accumulator: LabelAccumulator,
    rows: CsrArrays,
    state: LabelState,
    batch: NodeBatch,
    communities: Communities,
    features: RowFeatures,
    evidence: Evidence,
) -> None:
    """Propose the best candidate of each active row of `batch`. `evidence` may be empty."""
    references = communities.reference_labels
    for number in get_batch_numbers(batch):
        for offset in get_lane_range(stop - start):
            row = claim_node(rows, state, batch, number, start + offset)
            if row < 0:
                continue
            first_entry = rows.indptr[row]
            table = open_table(accumulator, first_entry, rows.indptr[row + 1] - first_entry)
            n_labels = accumulate_row(accumulator, table, 0, rows, row, references, -1)
            label = _assign_row(
                accumulator, table, n_labels, rows, row, communities, features, evidence
            )
            for position in range(n_labels):
                pop_item(accumulator, table, position)
            if label >= 0:
                submit_proposal(rows, state, batch, row, label)
