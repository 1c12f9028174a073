"""The calibration of the E-step's probabilities, which assume independent and unbiased votes."""

from bisect import bisect
from functools import partial

import numpy as np

from skembed._backend.graph_primitives import sum_internal_weights
from skembed._community.assignment import (
    RowFeatures,
    collect_evidence,
    compute_probabilities,
)
from skembed._community.graph import CommunityGraph
from skembed._community.hierarchy import Level, take_probabilities
from skembed._graph.csr import as_csr_arrays

MAX_SAMPLE_SIZE = 2000
_INVERSE_TEMPERATURES = np.geomspace(1e-3, 1, 64)


def calibrate_level(
    graph: CommunityGraph,
    level: Level,
    features: RowFeatures,
    reliability: float,
    rng: np.random.Generator,
) -> Level:
    """Return the default `level` with its dispersion, inverse temperature and mean confidence.

    Fitted labels overstate the evidence, since each was chosen to agree with its own edges. The
    temperature lowers the mean probability of a label to what `Detection.reliability` implies.
    """
    backend, communities = graph.backend, level.communities
    assert communities is not None
    is_scored = (communities.reference_labels >= 0) & (np.diff(graph.adjacency.indptr) > 0)
    nodes = rng.permutation(np.flatnonzero(is_scored))[:MAX_SAMPLE_SIZE]
    if communities.n_communities == 1 or len(nodes) == 0:
        return level
    device_nodes = backend.to_device(nodes)
    rows = backend.to_device(as_csr_arrays(graph.adjacency[nodes]))
    features = RowFeatures(*(array[device_nodes] if len(array) else array for array in features))
    labels, evidence = collect_evidence(backend, communities, rows, features)
    labels = backend.to_host(labels)

    internal_weights = sum_internal_weights(backend, graph.edges, communities.reference_labels)
    fractions = backend.to_host(internal_weights[device_nodes] / graph.degrees[device_nodes])
    communities = communities._replace(dispersion=_estimate_dispersion(fractions, evidence.degrees))

    def compute_mean_confidence(inverse_temperature: float, weights: np.ndarray) -> float:
        tempered = communities._replace(inverse_temperature=inverse_temperature)
        probabilities, _ = compute_probabilities(tempered, labels, evidence)
        confidences = take_probabilities(probabilities, labels)
        return float(np.nansum(weights * confidences) / max(weights @ (labels >= 0), 1))

    index = len(_INVERSE_TEMPERATURES) - 1
    if reliability < 1:
        accuracy = _estimate_accuracy(reliability, communities.weights)
        # The reliability is measured on edges, so it weights each node by its degree.
        key = partial(compute_mean_confidence, weights=evidence.degrees)
        index = bisect(_INVERSE_TEMPERATURES, accuracy, hi=index, key=key)
    inverse_temperature = float(_INVERSE_TEMPERATURES[index])
    calibrated = communities._replace(
        inverse_temperature=inverse_temperature,
        mean_confidence=compute_mean_confidence(inverse_temperature, np.ones(len(nodes))) or 1.0,
    )
    return level._replace(communities=calibrated)


def _estimate_accuracy(reliability: float, weights: np.ndarray) -> float:
    """Return the expected fraction of right labels, for communities of these `weights`.

    `reliability` is measured on Leiden's partition of a training fold, which is less accurate than
    the E-step's on all edges. The square root is an empirical correction from planted graphs.
    """
    null_accuracy = weights @ weights
    return float(null_accuracy + (1 - null_accuracy) * np.sqrt(reliability))


def _estimate_dispersion(fractions: np.ndarray, degrees: np.ndarray) -> float:
    """Return the moment estimate of the beta-binomial correlation between a node's edges.

    `fractions` holds each node's fraction of internal edges. Where nodes belong to several
    communities, it varies more than independent edges would allow.
    """
    mean = np.average(fractions, weights=degrees)
    excess = degrees @ (fractions - mean) ** 2 / (mean * (1 - mean) + 1e-9) - len(fractions)
    return float(np.clip(excess / (np.sum(degrees - 1) + 1e-9), 0, 1))
