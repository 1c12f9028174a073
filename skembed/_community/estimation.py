"""The planted partition's M-step, and the iteration of the E-step to connected communities."""

import numpy as np

from skembed._backend.graph_primitives import find_internal_components
from skembed._backend.primitives import Array
from skembed._community.assignment import (
    Communities,
    RowFeatures,
    assign_rows,
    update_assignments,
)
from skembed._community.graph import CommunityGraph
from skembed._community.label_updates import LabelState, make_label_state
from skembed._community.resolution_path import Partition
from skembed._graph.csr import CsrArrays

CANDIDATE_THRESHOLD = 0.25  # See `Communities.candidate_threshold`.
MIN_ASSORTATIVITY, MAX_ASSORTATIVITY = 0.01, 0.999  # Keep the log-odds positive and finite.
MAX_PASSES = 20
MAX_REPAIRS = 10
MAX_SIZE_DRIFT = 0.02  # The L1 distance between the communities' weights and their relative sizes.
MAX_ODDS_INCREASES = 100
_UNUSED_WEIGHT = 1e-30


def estimate_communities(graph: CommunityGraph, partition: Partition) -> tuple[Communities, float]:
    """Fit a planted partition model, and return it with its assortativity, or 0 if negligible.

    In the model, an edge stays in its community with a probability called the assortativity, and
    otherwise goes to any node in proportion to its degree.
    """
    labels, n_labels = graph.mask_excluded_nodes(partition.labels), partition.n_labels
    volumes, internal_weights = graph.compute_volumes(labels, n_labels)
    total_volume = max(volumes.sum(), np.finfo(float).tiny)
    volumes = volumes / total_volume
    expected = volumes @ volumes
    assortativity = (internal_weights.sum() / total_volume - expected) / (1 + 1e-9 - expected)
    assortativity = np.clip(assortativity, MIN_ASSORTATIVITY, MAX_ASSORTATIVITY)

    sizes = graph.sum_by_label(labels, n_labels) + 1e-3
    # A smaller community has no room for the internal edges of a node of mean degree.
    min_volume = assortativity * len(graph.edges.indices) / sizes.sum() ** 2
    log_odds = np.log1p(assortativity / (1 - assortativity) / np.maximum(volumes, min_volume))
    weights = sizes / sizes.sum()
    communities = Communities(
        partition.labels, weights, np.log(weights), log_odds, CANDIDATE_THRESHOLD
    )
    return communities, float(assortativity) if assortativity > MIN_ASSORTATIVITY else 0.0


def converge_assignments(
    graph: CommunityGraph,
    communities: Communities,
    rows: CsrArrays,
    features: RowFeatures,
    rng: np.random.Generator,
) -> Communities:
    """Iterate the E-step, and return `communities` with the fixed point as the reference labels.

    The edge log-odds are refitted when the sizes drift. With constant log-odds, the E-step is
    label propagation, in which one weak community can absorb the others.

    Unless every community is a candidate for every row, the fixed point is also repaired: members
    that are disconnected from their community are unassigned, and then join a neighboring one.
    """
    backend = graph.backend
    state = make_label_state(backend, communities.reference_labels)
    n_labels, fitted = communities.n_communities, communities
    device_communities, features = backend.to_device((communities, features))

    def run_passes() -> None:
        nonlocal communities, device_communities, fitted
        for _ in range(MAX_PASSES):
            update_assignments(backend, device_communities, rows, features, state, rng)
            sizes = graph.sum_by_label(graph.mask_excluded_nodes(state.labels), n_labels)
            if np.abs(sizes / max(sizes.sum(), 1) - fitted.weights).sum() > MAX_SIZE_DRIFT:
                fitted, _ = estimate_communities(graph, Partition(state.labels, n_labels))
                communities = communities._replace(edge_log_odds=fitted.edge_log_odds)
                device_communities = backend.to_device(communities)
                state.is_active[:] = True
            if not state.is_active.any():
                return

    run_passes()
    for _ in range(MAX_REPAIRS if communities.candidate_threshold > 0 else 0):
        nodes = _find_disconnected_members(graph, state.labels)
        if not len(nodes):
            break
        previous_labels = state.labels[nodes]
        _set_labels(state, nodes, -1)
        run_passes()
        is_unreached = state.labels[nodes] < 0
        _set_labels(state, nodes[is_unreached], previous_labels[is_unreached])
    return communities._replace(reference_labels=state.labels)


def _set_labels(state: LabelState, nodes: Array, labels: Array | int) -> None:
    state.labels[nodes] = state.proposals[nodes] = labels
    state.is_active[nodes] = True


def _find_disconnected_members(graph: CommunityGraph, labels: Array) -> Array:
    """Return the nodes outside their community's largest connected part in their component."""
    backend, xp = graph.backend, graph.backend.xp
    roots = find_internal_components(backend, graph.edges, labels)
    part_sizes = xp.bincount(roots)
    parts = xp.flatnonzero(part_sizes)
    parts = parts[labels[parts] >= 0]
    keys = (graph.components.labels[parts].astype(np.int64) << 32) | labels[parts]
    order = xp.argsort(-part_sizes[parts], kind="stable")
    _, first_positions = xp.unique(keys[order], return_index=True)
    is_disconnected = xp.zeros(graph.n_nodes, np.bool_)
    is_disconnected[parts] = True
    is_disconnected[parts[order[first_positions]]] = False
    return xp.flatnonzero(is_disconnected[roots])


def select_communities(
    graph: CommunityGraph, communities: Communities, kept: np.ndarray
) -> Communities:
    """Return the communities `kept`, renumbered in that order. Other references become -1.

    -1 in `kept` inserts an unused label, which no row can get.
    """
    n_communities, backend = communities.n_communities, graph.backend
    new_labels = np.full(n_communities + 1, -1, np.int32)
    new_labels[kept] = np.arange(len(kept))
    new_labels[-1] = -1
    per_community_fields = {
        name: value[kept]
        for name, value in communities._asdict().items()
        if name != "reference_labels" and np.ndim(value) and len(value) == n_communities
    }
    references = backend.to_device(new_labels)[communities.reference_labels]
    communities = communities._replace(reference_labels=references, **per_community_fields)
    weights = np.where(kept < 0, _UNUSED_WEIGHT, communities.weights)
    log_priors = np.where(kept < 0, -1 / _UNUSED_WEIGHT, communities.log_priors)
    return communities._replace(weights=weights / weights.sum(), log_priors=log_priors)


def fill_empty_communities(
    graph: CommunityGraph,
    communities: Communities,
    initial_labels: Array,
    rows: CsrArrays,
    features: RowFeatures,
) -> Communities:
    """Make the E-step choose each community of `initial_labels` for at least one of `rows`.

    A community that has lost all of its members gets its first two back as references, and its
    log-odds are raised until a row joins it.
    """
    backend, xp, n_communities = graph.backend, graph.backend.xp, communities.n_communities
    references = communities.reference_labels.copy()
    indptr, members = backend.group_by_label(initial_labels, n_communities)
    host_indptr = backend.to_host(indptr)
    for label in np.flatnonzero(graph.sum_by_label(references, n_communities) == 0).tolist():
        start, stop = host_indptr[label : label + 2].tolist()
        references[members[start : min(start + 2, stop)]] = label
    log_odds = communities.edge_log_odds.copy()
    communities = communities._replace(reference_labels=references, edge_log_odds=log_odds)

    labels = assign_rows(backend, communities, rows, features)
    for _ in range(MAX_ODDS_INCREASES):
        is_empty = graph.sum_by_label(labels, n_communities) == 0
        is_voter = backend.to_device(np.append(is_empty, False))[references]
        voters = backend.to_host(xp.flatnonzero(is_voter))
        if not len(voters):
            break
        log_odds[is_empty] *= 1.2
        is_affected = xp.zeros(graph.n_nodes, np.bool_)
        is_affected[backend.to_device(graph.adjacency[voters].indices)] = True
        updated_labels = assign_rows(backend, communities, rows, features, is_affected)
        labels = xp.where(is_affected, updated_labels, labels)
    return communities
