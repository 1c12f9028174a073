"""Reference operations: minimal equivalents of skembed's calls in general-purpose libraries."""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pyarrow as pa
import pyarrow.csv
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances

from skembed import ComE

Call = Callable[[], Any]

N_BATCH_ROWS = 500
MAX_PAIRS = 100_000


class Reference(StrEnum):
    """A reference operation. Its value is the description in the output table."""

    CLEORA = "40 sparse products, as in Cleora"
    SPARSE_PRODUCT = "sparse product"
    SPARSE_PRODUCT_DENSE_OUTPUT = "sparse product and dense output"
    ROW_SPARSE_PRODUCT = "sparse product, one row"
    GROUP_BY = "sort and groupby"
    COPY = "copy of the embedding"
    COPY_AND_COVARIANCES = "copy of the embedding, and covariance matrices"
    PAIRWISE_DISTANCES = "pairwise distances of the means"
    TOP_K_ONE_ROW = "product and top 10, one row"
    TOP_K_BATCH = "product and top 10, 500 rows"
    TOP_K_ALL_ROWS = "product and top 10, all rows"  # Extrapolated from TOP_K_BATCH.
    EDGE_DOT_PRODUCTS = "dot product per edge"
    HADAMARD = "Hadamard product of 100,000 pairs"
    TRANSPOSE = "CSR transpose"
    TRANSPOSE_AND_LOOKUP = "CSR transpose and pandas id lookup"
    COO_TO_CSR = "CSR from shuffled edges"
    FACTORIZE = "factorize and CSR construction"
    READ_CSV = "read_csv, factorize and CSR construction"
    FROM_NETWORKX = "networkx graph to CSR"
    TO_NETWORKX = "CSR to networkx graph"
    ISIN = "isin of 5,000 keys"
    PICKLE = "pickle to disk"
    SCATTER_PLOT = "scatter plot to PNG"
    PLOTLY_PAGE = "plotly scatter plot to HTML"
    LOGISTIC_REGRESSION = "logistic regression"
    WRITE_CSV = "pyarrow CSV of the embedding"
    START_PYTHON = "Python startup"
    IMPORT_SKLEARN = "scikit-learn import"


def make_reference_calls(
    adjacency: sparse.csr_array, directory: Path, come: ComE
) -> dict[Reference, Call]:
    """Return the reference operations for one graph.

    `come` is fitted on `adjacency`, and ``directory / "edges.csv"`` lists its edges.
    """
    embedding = np.random.default_rng(0).random((adjacency.shape[0], 128), dtype=np.float32)
    node_ids = come.row_ids_
    weights = adjacency.astype(np.float32)
    rows, columns = adjacency.nonzero()
    permutation = np.random.default_rng(0).permutation(len(rows))
    edges_path, output_path = directory / "edges.csv", directory / "output"
    edge_table = pd.read_csv(edges_path)
    network = nx.from_scipy_sparse_array(adjacency[:N_BATCH_ROWS, :N_BATCH_ROWS])

    def build_adjacency(table: pd.DataFrame) -> sparse.csr_array:
        endpoints = pd.factorize(pd.concat([table["source"], table["target"]]))[0].reshape(2, -1)
        edges = sparse.csr_array((table["weight"], endpoints), adjacency.shape)
        return edges + edges.T

    def select_top_10(n_rows: int) -> np.ndarray:
        return np.argpartition(embedding[:n_rows] @ embedding.T, -10)[:, -10:]

    def compute_edge_dot_products() -> None:
        for start in range(0, len(rows), 2000):
            batch = slice(start, start + 2000)
            np.einsum("ij,ij->i", embedding[rows[batch]], embedding[columns[batch]])

    def write_csv() -> None:
        column_names = [str(index) for index in range(embedding.shape[1])]
        pyarrow.csv.write_csv(pa.table(list(embedding.T), names=column_names), output_path)

    def draw_scatter(ax: Any) -> None:
        ax.scatter(embedding[:, 0], embedding[:, 1], s=1)

    def write_plotly_page() -> None:
        trace = go.Scattergl(x=embedding[:, 0], y=embedding[:, 1], text=node_ids, mode="markers")
        go.Figure(trace).write_html(output_path)

    return {
        Reference.CLEORA: lambda: sum((weights @ embedding).size for _ in range(40)),
        Reference.SPARSE_PRODUCT: lambda: weights @ embedding,
        Reference.SPARSE_PRODUCT_DENSE_OUTPUT: lambda: (
            weights @ embedding,
            np.ones((len(embedding), come.n_communities_)),
        ),
        Reference.ROW_SPARSE_PRODUCT: lambda: weights[[0]] @ embedding,
        Reference.GROUP_BY: lambda: (
            pd.Series(come.degrees_).sort_values().groupby(come.labels_).head(5)
        ),
        Reference.COPY: embedding.copy,
        Reference.COPY_AND_COVARIANCES: lambda: (
            embedding.copy(),
            np.ones((come.n_communities_, 128, 128)),
        ),
        Reference.PAIRWISE_DISTANCES: lambda: euclidean_distances(come.means_),
        Reference.TOP_K_ONE_ROW: partial(select_top_10, 1),
        Reference.TOP_K_BATCH: partial(select_top_10, N_BATCH_ROWS),
        Reference.EDGE_DOT_PRODUCTS: compute_edge_dot_products,
        Reference.HADAMARD: lambda: embedding[rows[:MAX_PAIRS]] * embedding[columns[:MAX_PAIRS]],
        Reference.TRANSPOSE: lambda: adjacency.T.tocsr(),
        Reference.TRANSPOSE_AND_LOOKUP: lambda: (
            adjacency.T.tocsr(),
            pd.Index(node_ids, object).get_indexer(pd.Index(node_ids[::-1], object)),
        ),
        Reference.COO_TO_CSR: lambda: sparse.csr_array(
            (adjacency.data, (rows[permutation], columns[permutation]))
        ),
        Reference.FACTORIZE: lambda: build_adjacency(edge_table),
        Reference.READ_CSV: lambda: build_adjacency(pd.read_csv(edges_path)),
        Reference.FROM_NETWORKX: lambda: nx.to_scipy_sparse_array(network),
        Reference.TO_NETWORKX: lambda: nx.from_scipy_sparse_array(
            adjacency[:N_BATCH_ROWS, :N_BATCH_ROWS]
        ),
        Reference.ISIN: lambda: np.isin(permutation[:5000], permutation[-5000:], kind="sort"),
        Reference.PICKLE: lambda: output_path.write_bytes(pickle.dumps((embedding, embedding))),
        Reference.SCATTER_PLOT: partial(render_png, draw_scatter),
        Reference.PLOTLY_PAGE: write_plotly_page,
        Reference.LOGISTIC_REGRESSION: lambda: LogisticRegression().fit(
            come.embedding_, come.labels_ % 2
        ),
        Reference.WRITE_CSV: write_csv,
        Reference.START_PYTHON: partial(run_python, "-c", "import argparse"),
        Reference.IMPORT_SKLEARN: partial(run_python, "-c", "import sklearn.mixture, pandas"),
    }


def render_png(draw: Callable[..., Any]) -> None:
    """Call ``draw(ax=...)`` on a new figure, and render the figure in memory."""
    figure = Figure()
    draw(ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def run_python(*arguments: Any) -> None:
    """Run a Python subprocess with OpenMP and BLAS limited to one thread."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
