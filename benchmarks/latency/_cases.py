"""The public calls and commands to time, each with its reference operations."""

import copy
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skembed
from benchmarks.latency._references import (
    MAX_PAIRS,
    N_BATCH_ROWS,
    Call,
    Reference,
    render_png,
    run_python,
)
from skembed import (
    BiNE,
    ComE,
    Graph,
    LinkFeatures,
    NodeFeatures,
    datasets,
    metrics,
    model_selection,
    plot,
)


class Case(NamedTuple):
    """A call to time. Its reference time is the sum of the times of `references`."""

    name: str
    references: list[Reference]
    call: Call


def get_short_name(namespace: Any) -> str:
    """Return the unqualified name of a module or class, or the class name of an instance."""
    return getattr(namespace, "__name__", type(namespace).__name__).split(".")[-1]


def generate_cases(graph: Graph, come: ComE, bine: BiNE, directory: Path) -> Iterator[Case]:
    """Yield every case. The models are fitted on `graph`, whose edges are in edges.csv.

    `directory` contains edges.csv, and receives the model files and other outputs.
    """
    skembed.save(come, directory / "ComE.skembed")
    skembed.save(bine, directory / "BiNE.skembed")
    matrix, ids, n_nodes = graph.matrix, graph.row_ids, graph.shape[0]
    median_node = int(np.argsort(np.diff(matrix.indptr))[n_nodes // 2])  # By degree.
    row, row_id, batch = matrix[[median_node]], ids[[median_node]], matrix[:N_BATCH_ROWS]
    endpoints = matrix.nonzero()
    id_pairs = ids[np.transpose(endpoints)[:MAX_PAIRS]]
    cases: list[Case] = []

    def add_cases(
        reference: Reference, namespace: Any, names: str, *args: Any, note: str = "", **kwargs: Any
    ) -> None:
        """Add a case for each of the space-separated function `names` in `namespace`."""
        suffix = f", {note}" if note else ""
        for name in names.split():
            call = partial(getattr(namespace, name), *args, **kwargs)
            cases.append(Case(f"{get_short_name(namespace)}.{name}{suffix}", [reference], call))

    # Both estimators.
    for model in (come, bine):
        model_name = get_short_name(model)
        model_path = directory / f"{model_name}.skembed"
        add_cases(Reference.CLEORA, copy.copy(model), "fit", matrix)
        add_cases(Reference.SPARSE_PRODUCT, model, "transform", matrix)
        add_cases(Reference.ROW_SPARSE_PRODUCT, model, "transform", row, note="one row")
        add_cases(Reference.COPY, model, "vectors")
        add_cases(Reference.PICKLE, skembed, "save", model, directory / "output", note=model_name)
        add_cases(Reference.PICKLE, skembed, "load", model_path, note=model_name)

    # ComE.
    names = "predict_proba predict_membership predict_overlapping"
    add_cases(Reference.SPARSE_PRODUCT, come, "predict", matrix)
    add_cases(Reference.SPARSE_PRODUCT, come, names, matrix, note="sparse", sparse_output=True)
    add_cases(Reference.SPARSE_PRODUCT_DENSE_OUTPUT, come, names, matrix)
    add_cases(Reference.SPARSE_PRODUCT, come, "communities score", graph)
    add_cases(Reference.SPARSE_PRODUCT, come, "communities", graph, note="finest level", level=-1)
    add_cases(Reference.ROW_SPARSE_PRODUCT, come, "predict predict_proba", row, note="one row")
    add_cases(Reference.GROUP_BY, come, "community_summary")
    add_cases(Reference.COPY_AND_COVARIANCES, come, "describe_communities")
    add_cases(Reference.PAIRWISE_DISTANCES, come, "community_distances")
    add_cases(Reference.TOP_K_ONE_ROW, come, "similar_nodes", row_id)

    # BiNE.
    add_cases(Reference.SPARSE_PRODUCT, bine, "transform_columns", matrix)
    add_cases(Reference.COPY, bine, "column_vectors")
    add_cases(Reference.TOP_K_ONE_ROW, bine, "recommend", row, note="one row")
    add_cases(Reference.TOP_K_ONE_ROW, bine, "recommendations", rows=row_id, note="one fitted row")
    add_cases(Reference.TOP_K_ONE_ROW, bine, "similar_rows similar_columns", row_id)
    add_cases(Reference.TOP_K_BATCH, bine, "recommend predict score", batch, note="500 rows")
    batch_ids, batch_graph = ids[:N_BATCH_ROWS], graph[:N_BATCH_ROWS]
    add_cases(
        Reference.TOP_K_BATCH, bine, "recommendations", rows=batch_ids, note="500 fitted rows"
    )
    add_cases(Reference.TOP_K_BATCH, bine, "explanations", batch_graph, note="500 rows")
    add_cases(Reference.EDGE_DOT_PRODUCTS, bine, "predict_links", *endpoints)
    add_cases(Reference.HADAMARD, bine, "score_links", *id_pairs.T)

    # Feature transformers.
    node_features = NodeFeatures(come, graph).fit()
    link_features = LinkFeatures(come, graph, known_edges="keep").fit()  # The pairs are edges.
    add_cases(Reference.COPY, node_features, "transform", ids)
    add_cases(Reference.HADAMARD, link_features, "transform", id_pairs)
    for transformer in (node_features, link_features):
        add_cases(Reference.SPARSE_PRODUCT, transformer, "fit", note="cached")

    classes = come.labels_ % 2
    pipeline = make_pipeline(node_features, LogisticRegression()).fit(ids, classes)
    add_cases(Reference.LOGISTIC_REGRESSION, pipeline, "fit", ids, classes, note="cached embedding")
    add_cases(Reference.COPY, pipeline, "predict", ids)
    add_cases(Reference.ROW_SPARSE_PRODUCT, pipeline, "predict", row_id, note="one row")

    # Graph construction and conversion.
    subgraph = graph[:N_BATCH_ROWS, :N_BATCH_ROWS]
    even_indices = np.arange(0, n_nodes, 2)
    add_cases(Reference.READ_CSV, skembed, "read_edges", directory / "edges.csv")
    add_cases(Reference.FACTORIZE, Graph, "from_edges", pd.read_csv(directory / "edges.csv"))
    add_cases(Reference.FROM_NETWORKX, Graph, "from_networkx", subgraph.to_networkx())
    add_cases(Reference.TO_NETWORKX, subgraph, "to_networkx")
    add_cases(Reference.TRANSPOSE, skembed, "Graph", matrix, ids)
    add_cases(Reference.TRANSPOSE, graph, "__getitem__", (even_indices, even_indices))
    add_cases(Reference.TRANSPOSE_AND_LOOKUP, graph, "subgraph reindex", ids[even_indices])
    add_cases(Reference.TRANSPOSE_AND_LOOKUP, graph, "reindex_like", graph[::-1, ::-1])
    add_cases(Reference.TRANSPOSE, graph, "to_undirected")

    # Metrics, edge splits and generators.
    train, test = model_selection.split_edges(matrix, random_state=0)
    names = "precision_at_k recall_at_k f1_at_k ndcg_at_k map_at_k mrr_at_k"
    add_cases(Reference.TRANSPOSE, metrics, "modularity conductance", matrix, come.labels_)
    add_cases(Reference.ISIN, metrics, names, bine.recommend(batch)[0], batch)
    add_cases(Reference.TOP_K_BATCH, metrics, "ranking_auc", bine.predict(batch), batch)
    add_cases(Reference.COO_TO_CSR, model_selection, "split_edges", matrix)
    add_cases(Reference.COO_TO_CSR, model_selection, "sample_non_edges", matrix, n_nodes)
    add_cases(Reference.COO_TO_CSR, model_selection, "link_examples", test, train + test)
    mean_degree = min(matrix.nnz / n_nodes, n_nodes / 20)
    for names, sizes in [
        ("make_communities make_overlapping_communities", (n_nodes, 5)),
        ("make_bipartite_communities", (n_nodes, n_nodes, 5)),
    ]:
        add_cases(Reference.COO_TO_CSR, datasets, names, *sizes, mean_degree=mean_degree)

    yield from cases
    yield from _generate_plot_cases(come, bine)
    yield from _generate_report_cases(graph, come, bine, directory / "report.html")
    yield from _generate_command_cases(directory)


def _generate_plot_cases(come: ComE, bine: BiNE) -> Iterator[Case]:
    for name, model in {"communities": come, "bipartite": bine, "loss_curve": come}.items():
        draw = partial(getattr(plot, name), model)
        yield Case(f"plot.{name}", [Reference.SCATTER_PLOT], partial(render_png, draw))


def _generate_report_cases(graph: Graph, come: ComE, bine: BiNE, path: Path) -> Iterator[Case]:
    # A BiNE report validates the model, by fitting a clone and ranking for a sample of the rows.
    validation_references = [Reference.CLEORA, Reference.TOP_K_BATCH]
    for model, references in [(come, []), (bine, validation_references)]:
        call = partial(skembed.write_report, model, path, graph)
        name = f"skembed.write_report, {get_short_name(model)}"
        yield Case(name, [Reference.PLOTLY_PAGE, *references], call)


def _generate_command_cases(directory: Path) -> Iterator[Case]:
    """Yield a case per command. `directory` must contain edges.csv and ComE.skembed."""
    common_arguments = [directory / "edges.csv", "-o", directory / "results", "--n-jobs", "1"]
    io_references = [Reference.IMPORT_SKLEARN, Reference.READ_CSV, Reference.WRITE_CSV]
    fit_references = [*io_references, Reference.CLEORA, Reference.SCATTER_PLOT]
    for command, arguments, references in [
        ("--help", [], [Reference.START_PYTHON]),
        ("demo", [], [Reference.IMPORT_SKLEARN]),
        ("come", common_arguments, fit_references),
        ("bine", common_arguments, [*fit_references, Reference.TOP_K_ALL_ROWS]),
        ("apply", [directory / "ComE.skembed", *common_arguments], io_references),
    ]:
        call = partial(run_python, "-m", "skembed", command, *arguments)
        yield Case(f"skembed {command}", references, call)
