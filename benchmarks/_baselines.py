"""Baseline embedding and community detection methods. They require the `bench` extra.

Every `adjacency` is a symmetric CSR matrix of shape (n_nodes, n_nodes).
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from skembed._graph.csr import normalize_rows

N_DIMENSIONS = 128
FASTRP_POWER_WEIGHTS = (0, 1, 1, 1)
ISOLATED_SCRIPT = Path(__file__).with_name("_isolated_baselines.py")


def run_isolated_baseline(method: str, adjacency_path: Path) -> np.ndarray:
    """Run `method`, "deepwalk" or "cleora", in the environment that `ISOLATED_SCRIPT` declares.

    Return the embedding, of shape (n_nodes, 128).
    """
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "embedding.npy")
        command = [sys.executable, "-m", "uv", "run", "--quiet", "--script", str(ISOLATED_SCRIPT)]
        subprocess.run([*command, method, str(adjacency_path), str(output_path)], check=True)
        return np.load(output_path)


def embed_with_fastrp(adjacency: sparse.csr_array) -> np.ndarray:
    """Return the float32 FastRP embedding (Chen et al., 2019), of shape (n_nodes, 128).

    It is a weighted sum of the normalized products of a random matrix with four powers of the
    transition matrix.
    """
    transitions = normalize(adjacency.astype(np.float32), "l1")
    shape = adjacency.shape[0], N_DIMENSIONS
    entries = np.array([-1, 1, 0, 0, 0, 0], np.float32)  # Achlioptas' sparse random projection.
    vectors = entries[np.random.default_rng(0).integers(len(entries), size=shape, dtype=np.uint8)]
    embedding = np.zeros(shape, np.float32)
    for weight in FASTRP_POWER_WEIGHTS:
        vectors = transitions @ vectors
        if weight:
            embedding += normalize_rows(vectors, weight)
    return embedding


def cluster_with_plm(adjacency: sparse.csr_array) -> np.ndarray:
    """Build a NetworKit graph, and return the labels from its parallel Louvain with refinement."""
    import networkit

    sources, targets = sparse.triu(adjacency).coords
    edges = sources.astype(np.uint64), targets.astype(np.uint64)
    graph = networkit.GraphFromCoo(edges, n=adjacency.shape[0])
    return np.array(networkit.community.PLM(graph, refine=True).run().getPartition().getVector())


def cluster_with_leiden(adjacency: sparse.csr_array) -> np.ndarray:
    """Return the labels from igraph's Leiden algorithm on modularity, run to convergence."""
    import igraph

    graph = igraph.Graph(adjacency.shape[0], _list_edges(adjacency))
    return np.array(graph.community_leiden("modularity", n_iterations=-1).membership)


def cluster_with_infomap(adjacency: sparse.csr_array) -> np.ndarray:
    """Return the labels from one trial of two-level Infomap. Isolated nodes get -1."""
    from infomap import Infomap

    solver = Infomap("--two-level --silent")
    solver.add_links(_list_edges(adjacency).tolist())
    solver.run()
    modules = solver.get_modules()
    labels = np.full(adjacency.shape[0], -1)
    labels[list(modules)] = list(modules.values())
    return labels


def embed_attributes(adjacency: sparse.csr_array, attributes: Any) -> dict[str, np.ndarray]:
    """Return three embeddings of the TF-IDF attributes, each of shape (n_nodes, 128).

    "SVD" is their truncated SVD, "SGC" propagates it over 2 hops, and "SSGC" averages it over 1 to
    8 hops. `attributes` has shape (n_nodes, n_features).
    """
    tfidf = TfidfTransformer().fit_transform(attributes)
    components = TruncatedSVD(N_DIMENSIONS, random_state=0).fit_transform(tfidf)
    with_self_loops = adjacency + sparse.eye_array(adjacency.shape[0])
    scales = sparse.diags_array(with_self_loops.sum(axis=1) ** -0.5)
    normalized_adjacency = scales @ with_self_loops @ scales
    propagated = [components]
    for _ in range(8):
        propagated.append(normalized_adjacency @ propagated[-1])
    return {
        "SVD": components,
        "SGC": propagated[2],
        "SSGC": 0.95 * np.mean(propagated[1:], axis=0) + 0.05 * components,
    }


def _list_edges(adjacency: sparse.csr_array) -> np.ndarray:
    """Return the endpoints of each undirected edge once, with shape (n_edges, 2)."""
    return np.transpose(sparse.triu(adjacency).nonzero())
