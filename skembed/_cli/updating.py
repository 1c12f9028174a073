"""The steps of `skembed update`: `partial_fit` for BiNE, and a warm start for ComE."""

from argparse import Namespace

import numpy as np

from skembed._bine import BiNE
from skembed._cli.inputs import add_attribute_files, read_edge_file
from skembed._cli.messages import format_count
from skembed._cli.models import fit_model, get_reader_defaults
from skembed._come import ComE
from skembed._graph import Graph
from skembed._graph.ids import IdIndex, convert_id_types


def read_update(args: Namespace, model: ComE | BiNE) -> Graph:
    """Read the files of an update, with ids of the same type as those of the fitted `model`."""
    if isinstance(model, ComE) and model.attribute_weight_ and args.attributes is None:
        raise ValueError("The model uses node attributes. Pass --attributes, with every node.")
    graph = read_edge_file(args, isinstance(model, BiNE), **get_reader_defaults(model))
    row_ids = convert_id_types(graph.row_ids, np.asarray(model.row_ids_))
    column_ids = convert_id_types(graph.column_ids, np.asarray(model.column_ids_))
    graph = Graph(graph, row_ids, column_ids, bipartite=graph.bipartite)
    return add_attribute_files(graph, args, must_match=isinstance(model, ComE))


def check_whole_graph(model: ComE, graph: Graph) -> None:
    """Raise `ValueError` if `graph` lacks most of the edges to which `model` was fitted.

    The estimator accepts such a graph if it is large, because it may be a later time window. It
    may also be only the new edges, so its result must not replace the model.
    """
    if not hasattr(model, "edge_sample_"):  # The model was loaded from a format-1 file.
        return
    indices = IdIndex(graph.row_ids).find_indices(np.asarray(model.row_ids_))[model.edge_sample_]
    rows, columns = indices[:, (indices >= 0).all(axis=0)]
    n_retained = np.count_nonzero(graph.matrix[rows, columns]) if len(rows) else 0
    if 2 * n_retained < indices.shape[1]:
        raise ValueError(
            "Updating a ComE model requires the whole graph, but the file lacks about "
            f"{1 - n_retained / indices.shape[1]:.0%} of the fitted edges. Pass the old and the "
            "new edges together, or embed only the new nodes with 'skembed apply'. If those edges "
            "were removed on purpose, pass another directory to --output."
        )


def update_bine(model: BiNE, graph: Graph) -> None:
    """Add the new edges in `graph` to `model`, and print how many nodes are new."""
    n_rows, n_columns = len(model.embedding_), model.n_features_in_
    model.partial_fit(graph)
    rows = format_count(len(model.embedding_) - n_rows, "row")
    columns = format_count(model.n_features_in_ - n_columns, "column")
    print(f"Added {rows} and {columns} to the model")


def update_come(model: ComE, graph: Graph) -> None:
    """Warm-start `model` on the whole `graph`, and print how its nodes and communities changed."""
    is_fitted = IdIndex(np.asarray(model.row_ids_)).find_indices(graph.row_ids) >= 0
    n_removed_nodes = model.n_features_in_ - int(is_fitted.sum())
    warm_start = model.warm_start
    fit_model(model.set_params(warm_start=True), graph)
    model.set_params(warm_start=warm_start)
    nodes = format_count(int((~is_fitted).sum()), "node")
    print(f"Added {nodes} to the model, and removed {n_removed_nodes:,}")
    counts = model.community_changes_["change"].value_counts()
    print("Communities:", ", ".join(f"{count:,} {change}" for change, count in counts.items()))
