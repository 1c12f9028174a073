# /// script
# requires-python = ">=3.12,<3.14"
# dependencies = ["gensim>=4.4", "joblib", "numpy", "pycleora>=3.2", "scipy"]
# ///
"""Embed a graph with DeepWalk or Cleora, and save the embedding.

On Python 3.14, gensim 4.4 does not build and pycleora 3.2 segfaults. This script therefore imports
nothing from skembed, and `_baselines.run_isolated_baseline` runs it in its own environment.
"""

import argparse
from pathlib import Path

import joblib
import numpy as np
import pycleora
from gensim.models import Word2Vec
from scipy import sparse

N_DIMENSIONS = 128
WALKS_PER_NODE = 10
WALK_LENGTH = 80
SEED = 0


def sample_walks(adjacency: sparse.csr_array) -> np.ndarray:
    """Return uniform random walks from each non-isolated node, of shape (n_walks, WALK_LENGTH)."""
    rng = np.random.default_rng(SEED)
    degrees = np.diff(adjacency.indptr)
    start_nodes = [rng.permutation(np.flatnonzero(degrees)) for _ in range(WALKS_PER_NODE)]
    steps = [np.concatenate(start_nodes)]
    for _ in range(WALK_LENGTH - 1):
        edge_indices = adjacency.indptr[steps[-1]] + rng.integers(degrees[steps[-1]])
        steps.append(adjacency.indices[edge_indices])
    return np.transpose(steps)


def embed_with_deepwalk(adjacency: sparse.csr_array) -> np.ndarray:
    """Return skip-gram vectors of shape (n_nodes, N_DIMENSIONS). Isolated nodes get zeros."""
    model = Word2Vec(
        sample_walks(adjacency).tolist(),
        vector_size=N_DIMENSIONS,
        window=10,
        negative=5,
        sample=0,
        sg=1,
        epochs=1,
        min_count=0,
        workers=joblib.cpu_count(),
        seed=SEED,
    )
    embedding = np.zeros((adjacency.shape[0], N_DIMENSIONS), dtype=np.float32)
    embedding[model.wv.index_to_key] = model.wv.vectors
    return embedding


def embed_with_cleora(adjacency: sparse.csr_array) -> np.ndarray:
    """Build pycleora's graph and return its default embedding, of shape (n_nodes, N_DIMENSIONS)."""
    edges = np.transpose(sparse.triu(adjacency).nonzero())
    edge_lines = [f"{source} {target}" for source, target in edges.tolist()]
    graph = pycleora.SparseMatrix.from_iterator(iter(edge_lines), "complex::reflexive::node")
    node_indices = np.array(graph.entity_ids, dtype=int)
    embedding = np.zeros((adjacency.shape[0], N_DIMENSIONS), dtype=np.float32)
    embedding[node_indices] = pycleora.embed(graph, feature_dim=N_DIMENSIONS, seed=SEED)
    return embedding


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["deepwalk", "cleora"])
    parser.add_argument("adjacency_path", type=Path)
    parser.add_argument("output_path", type=Path, help=".npy file for the embedding")
    options = parser.parse_args()
    adjacency = sparse.csr_array(sparse.load_npz(options.adjacency_path))
    embed = embed_with_deepwalk if options.method == "deepwalk" else embed_with_cleora
    np.save(options.output_path, embed(adjacency))


if __name__ == "__main__":
    main()
