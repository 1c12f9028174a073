"""A partition from the attributes, which competes with the one that Leiden finds on the edges."""

import numpy as np
from sklearn.cluster import KMeans

from skembed._backend.primitives import Array, Backend
from skembed._come.clustering import (
    DISCRIMINANT_WEIGHT,
    MAX_EXHAUSTIVE_COMMUNITIES,
    AttributeEvidence,
)
from skembed._community.detection import CandidateLevel, Detection
from skembed._community.graph import CommunityGraph
from skembed._community.model_selection import score_partition
from skembed._community.replicates import MAX_REPLICATES
from skembed._community.resolution_path import Partition

MAX_SAMPLE_SIZE = 4096


def reconsider_detection(
    graph: CommunityGraph,
    detection: Detection,
    vectors: Array,
    attributes: AttributeEvidence,
    n_communities: int | None,
    previous: Partition | None,
    rng: np.random.Generator,
) -> Detection:
    """Replace the default level by k-means on the fused `vectors`, if that describes more.

    Leiden can only find connected communities with many internal edges. The candidates are compared
    by the description length of the edges and the attributes together. In a warm start, the
    `previous` partition is a candidate too. With "auto", clear communities are never replaced.
    """
    backend, detected = graph.backend, detection.default_level.partition
    ignores_edges = attributes.weight == 1 or (
        n_communities is None and not detection.has_communities
    )
    if n_communities is None:
        if not ignores_edges and detection.reliability == 1:
            return detection
        n_communities = _estimate_n_clusters(backend, vectors, attributes.discriminant.rank)
    elif n_communities > MAX_EXHAUSTIVE_COMMUNITIES:
        return detection

    clusterings = _run_k_means(backend, vectors, n_communities, rng)
    candidates = [] if previous is None else [previous]
    candidates += clusterings if ignores_edges else [detected, *clusterings]
    merged_graph = graph.merge_components()

    def compute_gain(partition: Partition) -> float:
        _, _, information = attributes.discriminant.fit(*partition)
        scores = score_partition(merged_graph, partition)
        edge_information = 0 if attributes.weight == 1 else scores.information[0]
        return float(edge_information + DISCRIMINANT_WEIGHT * information - scores.cost[0])

    best = max(candidates, key=compute_gain)
    if best is detected:
        return detection
    replicates = [each for each in clusterings if each is not best]
    default_level = CandidateLevel(detection.default_level.resolution, best, replicates)
    if ignores_edges:
        detection = detection._replace(coarser_levels=[], finer_levels=[])
    return detection._replace(default_level=default_level, reliability=1.0)


def _run_k_means(
    backend: Backend, vectors: Array, n_clusters: int, rng: np.random.Generator
) -> list[Partition]:
    """Return independent clusterings of the unit `vectors`, each fitted on a sample. 0 gets -1."""
    is_known = vectors.any(axis=1)
    known_nodes = np.flatnonzero(backend.to_host(is_known))
    generators = rng.spawn(MAX_REPLICATES)

    def cluster_sample(index: int) -> Partition:
        rng = generators[index]
        nodes = rng.permutation(known_nodes)[:MAX_SAMPLE_SIZE] if len(known_nodes) else [0]
        nodes = np.resize(nodes, max(len(nodes), n_clusters))
        sample = backend.to_host(vectors[backend.to_device(nodes)])
        sample += 1e-3 * rng.standard_normal(sample.shape, np.float32)  # Separates equal rows.
        k_means = KMeans(n_clusters, max_iter=20, random_state=rng.integers(2**31)).fit(sample)
        centers = k_means.cluster_centers_
        scores = backend.prepare_matmul(centers.T)(vectors)
        scores -= backend.to_device(np.square(centers).sum(axis=1) / 2)
        labels = backend.select_top_k(scores, 1)[0][:, 0].astype(np.int32)
        return Partition(backend.xp.where(is_known, labels, np.int32(-1)), n_clusters)

    return backend.map_tasks(cluster_sample, len(generators))


def _estimate_n_clusters(backend: Backend, vectors: Array, rank: int) -> int:
    """Return 1 + the number of singular values above the widest gap, among the first `rank / 2`."""
    sample = backend.to_host(vectors[:: 1 + len(vectors) // MAX_SAMPLE_SIZE])
    singular_values = np.linalg.svd(sample - sample.mean(axis=0), compute_uv=False)
    gaps = np.append(-np.diff(singular_values[: rank // 2 + 2]), 0)
    return max(min(int(gaps.argmax()) + 2, int(sample.any(axis=1).sum())), 1)
