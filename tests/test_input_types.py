"""Every documented input type gives the same result at every entry point."""

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skembed import BiNE, ComE, Graph, LinkFeatures, NodeFeatures, datasets

N_NODES = 40
# The first ids are also the names of properties that a DataFrame would expose its columns as.
IDS = ["attributes", "directed", "matrix", "events", *(f"n{index}" for index in range(4, N_NODES))]
UPPER = sparse.triu(datasets.make_communities(N_NODES, 2, mean_degree=8, random_state=0)[0])
UPPER.data = np.random.default_rng(0).integers(1, 3, UPPER.nnz).astype(float)
DENSE = (UPPER + UPPER.T).toarray()
FRAME = pd.DataFrame(DENSE, IDS, IDS)
COLUMNS = dict(zip(IDS, DENSE, strict=True))


def make_network():
    """Return a networkx graph whose edges also have an array-valued and a NaN attribute."""
    network = nx.from_pandas_adjacency(FRAME)
    nx.set_edge_attributes(network, np.arange(3), "path")
    nx.set_edge_attributes(network, np.nan, "note")
    return network


INPUTS_WITHOUT_IDS = {
    "csc_matrix": lambda: sparse.csc_matrix(DENSE),
    "dok_array": lambda: sparse.dok_array(DENSE),
    "ndarray": lambda: DENSE,
    "list": DENSE.tolist,
    "masked array": lambda: np.ma.masked_equal(np.where(DENSE == 0, 9, DENSE), 9),
}
INPUTS_WITH_IDS = {
    "Graph": lambda: Graph(DENSE, IDS),
    "pandas": lambda: FRAME,
    "sparse pandas": lambda: FRAME.astype(pd.SparseDtype(float, 0)),
    "networkx": make_network,
    "igraph": lambda: igraph.Graph.Weighted_Adjacency(FRAME, mode="undirected"),
    "igraph from networkx": lambda: igraph.Graph.from_networkx(make_network()),
}
INPUTS_WITH_COLUMN_IDS = {
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars LazyFrame": lambda: pl.LazyFrame(COLUMNS),
    "Arrow table": lambda: pa.table(COLUMNS),
    "Arrow record batch": lambda: pa.record_batch(COLUMNS),
}
INPUTS = INPUTS_WITHOUT_IDS | INPUTS_WITH_IDS | INPUTS_WITH_COLUMN_IDS
QUERY_METHODS = {
    ComE: [
        "transform",
        "vectors",
        "predict",
        "predict_proba",
        "predict_membership",
        "predict_overlapping",
        "score",
    ],
    BiNE: ["transform", "vectors", "predict", "recommend", "score", "transform_columns"],
}
TABLE_METHODS = {ComE: ["communities"], BiNE: ["recommendations", "explanations"]}

parametrize_inputs = pytest.mark.parametrize("input_name", INPUTS)


@pytest.fixture(scope="module", params=[ComE, BiNE])
def model(request):
    """A model fitted to the Graph. Tests must not modify it."""
    return request.param(8, max_iter=1, random_state=0).fit(Graph(DENSE, IDS))


def get_reference_input(model, input_name):
    """Return the CSR matrix or the Graph that is equivalent to an input."""
    has_node_ids = input_name in INPUTS_WITH_IDS or (
        input_name in INPUTS_WITH_COLUMN_IDS and isinstance(model, ComE)
    )
    return Graph(DENSE, IDS) if has_node_ids else sparse.csr_array(DENSE)


@parametrize_inputs
def test_fit(model, input_name):
    fitted = clone(model)
    expected = clone(model).fit(get_reference_input(model, input_name))
    assert_array_equal(fitted.fit_transform(INPUTS[input_name]()), expected.embedding_)
    assert_array_equal(fitted.row_ids_, expected.row_ids_)
    assert_array_equal(fitted.column_ids_, None if input_name in INPUTS_WITHOUT_IDS else IDS)


@parametrize_inputs
def test_queries(model, input_name):
    reference = get_reference_input(model, input_name)
    for name in QUERY_METHODS[type(model)]:
        method = getattr(model, name)
        assert_array_equal(method(INPUTS[input_name]()), method(reference), err_msg=name)


@parametrize_inputs
def test_result_tables(model, input_name):
    reference = Graph(DENSE, IDS) if input_name in INPUTS_WITH_IDS else sparse.csr_array(DENSE)
    for name in TABLE_METHODS[type(model)]:
        method = getattr(model, name)
        pd.testing.assert_frame_equal(method(INPUTS[input_name]()), method(reference), obj=name)


@parametrize_inputs
def test_feature_transformers(model, input_name):
    reference = get_reference_input(model, input_name)
    node = IDS[5] if isinstance(reference, Graph) else 5
    column = 5 if input_name in INPUTS_WITHOUT_IDS else IDS[5]
    features = NodeFeatures(model, INPUTS[input_name]()).fit()
    assert_array_equal(features.transform([node]), clone(model).fit_transform(reference)[[5]])
    link_features = LinkFeatures(model, INPUTS[input_name](), combine="concatenate")
    actual = link_features.fit_transform([(node, column)])
    assert_array_equal(actual[:, :8], features.transform([node]))


@pytest.mark.parametrize("convert", [Graph.to_networkx, lambda graph: graph])
def test_hops_follow_edges_between_new_nodes(convert):
    model = ComE(8, max_iter=1, random_state=0).fit(Graph(DENSE, IDS))
    query = convert(Graph.from_edges([("near", "n7"), ("far", "near")]))
    assert model.vectors(query, hops=2).loc["far"].any()


def test_come_rejects_dislikes_and_accepts_the_remedies():
    ratings = pd.DataFrame({"source": list("abca"), "target": list("bcad"), "rating": [5, 4, 5, 0]})
    graph, model = Graph.from_edges(ratings), ComE(4, max_iter=1, random_state=0)
    with pytest.raises(ValueError, match=r"weight=None.*drop_dislikes"):
        model.fit(graph)
    assert model.fit(Graph.from_edges(ratings, weight=None)).n_entries_ == 8
    assert model.fit(graph.drop_dislikes()).n_entries_ == 6
    with pytest.raises(ValueError, match="2 entries of the graph are ratings of at most 0"):
        model.transform(graph)
