"""The information that a row's predicted label has about its held-out edges, for `ComE.score`.

Each row's edges are split in two halves. It is assigned from one half and scored on the other, and
vice versa.
"""

import numpy as np
from scipy import sparse

from skembed._backend import Backend
from skembed._come.model import ComEModel
from skembed._community.model_selection import compute_edge_information
from skembed._embedding.directed_rows import DirectedEdges
from skembed._embedding.readout import log_scale_weights
from skembed._embedding.row_hashing import hold_out_edges
from skembed._graph.csr import rescale_weights


def score_communities(
    backend: Backend,
    model: ComEModel,
    fitted_labels: np.ndarray,
    matrix: sparse.csr_array,
    attributes: np.ndarray | None,
) -> float:
    """Return the nats per held-out edge of `matrix`, of shape (n_rows, n_nodes).

    `attributes` holds the encoded attributes of its rows, if the model uses any.
    """
    halves = hold_out_edges(matrix, 0.5)
    batches = (model.readout.make_batch(half, attributes) for half in halves)
    labels = np.concatenate([model.predict_labels(backend, batch) for batch in batches])

    # In reverse order, each predicted label is aligned with the half that it has not seen.
    held_out = sparse.vstack(halves[::-1], format="csr")
    held_out = log_scale_weights(held_out, model.readout.log_threshold)
    source_labels = labels.repeat(np.diff(held_out.indptr))
    target_labels = fitted_labels[held_out.indices]
    # An edge with an unassigned endpoint contributes no information.
    is_assigned = (source_labels >= 0) & (target_labels >= 0)
    if not is_assigned.any():
        return 0.0
    source_labels, target_labels = source_labels[is_assigned], target_labels[is_assigned]

    weights = rescale_weights(held_out.data, held_out.data.max()).astype(np.float64)
    fractions = weights[is_assigned] / weights[is_assigned].sum()
    is_internal = source_labels == target_labels
    observed = np.bincount(source_labels, fractions * is_internal, model.n_communities)
    expected = np.bincount(source_labels, fractions, model.n_communities) * model.volumes
    assigned_fraction = float(np.average(is_assigned, weights=weights))
    one_group = np.zeros(model.n_communities, np.intp)
    information = compute_edge_information(observed, expected, one_group, 1)[0]
    return float(information * assigned_fraction)


def score_flow_groups(backend: Backend, model: ComEModel, edges: DirectedEdges | None) -> float:
    """Return the nats per held-out edge, for a `model` whose labels are flow groups."""
    blocks = model.flow_blocks
    assert blocks is not None
    assert edges is not None
    halves = [
        model.make_directed_rows(backend, edges.select_entries(half))
        for half in hold_out_edges(edges.symmetrized, 0.5)
    ]
    totals = [
        blocks.sum_information(backend, held_out, blocks.predict_labels(backend, observed))
        for observed, held_out in (halves, halves[::-1])
    ]
    information, n_edges = np.sum(totals, axis=0)
    return float(information / max(n_edges, 1))
