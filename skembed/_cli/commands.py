"""Implementations of the commands."""

import warnings
from argparse import Namespace
from functools import partial

import numpy as np
from scipy import sparse

from skembed._bine import BiNE
from skembed._cli.demo import format_demo_report, load_karate_club
from skembed._cli.inputs import add_attribute_files, get_attribute_paths, read_edge_file, read_graph
from skembed._cli.messages import format_count
from skembed._cli.models import (
    fit_model,
    get_reader_defaults,
    load_model,
    print_selected_parameters,
    set_parameters,
)
from skembed._cli.options import get_supplied_options
from skembed._cli.out_of_sample import (
    plan_bine_inference,
    plan_come_inference,
    plan_listed_recommendations,
)
from skembed._cli.outputs import MODEL_FILENAME, OutputPlan
from skembed._cli.tables import (
    build_change_table,
    build_hierarchy_summary_table,
    build_hierarchy_table,
)
from skembed._cli.updating import check_whole_graph, read_update, update_bine, update_come
from skembed._come import ComE
from skembed._graph import Graph
from skembed._io.edges.options import ReadOptions
from skembed.metrics import modularity


def run_come(args: Namespace) -> None:
    """Fit ComE to an edge file and write the results."""
    model = ComE()
    set_parameters(model, args)
    outputs = OutputPlan(args)
    graph = read_graph(args, args.bipartite)
    _plan_come_results(outputs, model, graph)
    outputs.add_model(model, graph)
    outputs.prepare_directory(args.file, args.attributes)

    fit_model(model, graph)
    excluded_parameters = {"n_communities", "directed"}  # Reported elsewhere.
    if not args.attributes:
        excluded_parameters.add("attribute_weight")
    print_selected_parameters(model, excluded_parameters)
    _select_level(args, model, graph)
    outputs.write_files()


def run_bine(args: Namespace) -> None:
    """Fit BiNE to an edge file and write the results."""
    model = BiNE()
    set_parameters(model, args)
    outputs = OutputPlan(args)
    graph = read_graph(args, bipartite=True)
    _plan_bine_results(outputs, model, graph)
    outputs.add_model(model, graph)
    outputs.prepare_directory(args.file, *get_attribute_paths(args))

    fit_model(model, graph)
    # "auto" combines several half-lives, so no single value reproduces the fit.
    print_selected_parameters(model, excluded={"half_life"})
    outputs.write_files()


def run_apply(args: Namespace) -> None:
    """Embed the nodes of an edge file with a saved model and write the results."""
    model, model_path = load_model(args)
    _check_apply_options(args)
    # The prefix allows the output directory of the fit to be reused.
    outputs = OutputPlan(args, filename_prefix="new-")
    if isinstance(model, BiNE) and args.id_list:
        # Deferred import: the module requires pandas and pyarrow, which are optional.
        from skembed._cli.attributes import read_id_list

        options = ReadOptions(**get_supplied_options(args, {"encoding", "separator", "header"}))
        row_ids = read_id_list(args.file, options, np.asarray(model.row_ids_))
        plan_listed_recommendations(outputs, model, row_ids)
    else:
        graph = read_edge_file(args, isinstance(model, BiNE), **get_reader_defaults(model))
        graph = add_attribute_files(graph, args, must_match=False)
        if isinstance(model, BiNE):
            plan_bine_inference(outputs, model, graph, embed_columns=args.columns)
        else:
            if args.attributes and not model.attribute_weight_:
                print("The model does not use attributes, so nodes are embedded from edges only")
            plan_come_inference(outputs, model, graph, all_nodes=args.all_nodes, hops=args.hops)
    outputs.prepare_directory(args.file, *get_attribute_paths(args), model_path)
    outputs.write_files()


def run_update(args: Namespace) -> None:
    """Update a saved model with an edge file, and write it with its results."""
    model, model_path = load_model(args)
    writes_results = args.output_directory is not None or args.model.is_dir()
    model_filename = MODEL_FILENAME if writes_results else model_path.name
    if args.by is not None and not writes_results:
        raise ValueError("--by applies only to result files. Pass --output to write them.")
    args.output_directory = args.output_directory or model_path.parent
    outputs = OutputPlan(args)
    graph = read_update(args, model)

    if isinstance(model, BiNE):
        # The results cover the updated model's nodes, which `graph` alone does not determine.
        update_bine(model, graph)
        edge_columns = graph.edge_columns
        matrix = sparse.csr_array((len(model.embedding_), model.n_features_in_))
        graph = Graph(matrix, model.row_ids_, model.column_ids_, bipartite=True)
        graph.edge_columns = edge_columns
        if writes_results:
            _plan_bine_results(outputs, model, graph)
    elif writes_results:
        _plan_come_results(outputs, model, graph)
        outputs.add_table("community-changes", partial(build_change_table, model))
    outputs.add_model(model, graph, model_filename)
    outputs.prepare_directory(args.file, *get_attribute_paths(args))

    if isinstance(model, ComE):
        if (args.output_directory / model_filename).resolve() == model_path.resolve():
            check_whole_graph(model, graph)
        update_come(model, graph)
        _select_level(args, model, graph)
    outputs.write_files()


def run_demo(args: Namespace) -> None:
    """Fit ComE to Zachary's karate club and compare its communities with the ground truth."""
    graph, joined_instructor = load_karate_club()
    model = ComE(n_communities=2)
    set_parameters(model, args)
    outputs = None
    if args.output_directory is not None:
        outputs = OutputPlan(args)
        _plan_come_results(outputs, model, graph)
        outputs.add_model(model, graph)
        outputs.prepare_directory()

    fit_model(model, graph)
    print(format_demo_report(model, graph, joined_instructor))
    if outputs is None:
        print("Add '-o karate' to write the vectors and a plot, or run 'skembed come FILE -o DIR'.")
    else:
        outputs.write_files()


COMMANDS = {
    "come": run_come,
    "bine": run_bine,
    "apply": run_apply,
    "update": run_update,
    "demo": run_demo,
}


def _check_apply_options(args: Namespace) -> None:
    """Raise `ValueError` if one option of `apply` would make another have no effect."""
    if args.id_list and (args.columns or any(get_attribute_paths(args))):
        raise ValueError(
            "--id-list uses only the fitted edges, so it cannot be combined with --columns, "
            "--attributes or --column-attributes."
        )
    if args.columns and args.attributes:
        raise ValueError("With --columns, pass the attributes as --column-attributes.")
    if args.column_attributes and not args.columns:
        raise ValueError(
            "--column-attributes requires --columns, which embeds the columns. To recommend new "
            "columns, add them to the model with 'skembed update'."
        )


def clip_level(args: Namespace, n_levels: int) -> None:
    """Clip `args.level` to the `n_levels` of a newly fitted model, with a warning.

    The number of levels is unknown before training, and an error would discard the fit.
    """
    if args.level is not None and not -n_levels <= args.level < n_levels:
        level = n_levels - 1 if args.level > 0 else 0
        warnings.warn(
            f"--level {args.level} is out of range, because the hierarchy has "
            f"{format_count(n_levels, 'level')}. Writing level {level}.",
            stacklevel=1,
        )
        args.level = level


def _select_level(args: Namespace, model: ComE, graph: Graph) -> None:
    """Clip `args.level` to the levels of the newly fitted `model`, and print its communities."""
    n_levels = len(model.hierarchy_)
    clip_level(args, n_levels)
    level = model.default_level_ if args.level is None else args.level % n_levels
    counts = [len(np.unique(labels[labels >= 0])) for labels in model.hierarchy_]
    communities = format_count(counts[level], "community", "communities")
    if model._model.flow_blocks is None:
        measure = "directed modularity" if model.directed_ else "modularity"
        value = modularity(graph, model.hierarchy_[level])
        print(f"Found {communities}, with {measure} {value:.3f}")
    else:
        print(
            f"Found {format_count(counts[level], 'group')} that the direction of the edges defines"
        )
    if n_levels > 1:
        print(
            f"That is --level {level}. The levels 0 to {n_levels - 1} have "
            f"{', '.join(map(str, counts))} communities"
        )


def _plan_come_results(outputs: OutputPlan, model: ComE, graph: Graph) -> None:
    """Register the result files of `model`, which is about to be fitted to `graph`."""
    outputs.check_ids(graph.row_ids)
    outputs.add_vectors("vectors", graph.row_ids, model.n_components, lambda: model.embedding_)
    outputs.add_communities(model, graph, np.arange(graph.shape[0]))
    outputs.add_community_summary(model)
    outputs.add_table("hierarchy", partial(build_hierarchy_table, model))
    outputs.add_table("hierarchy-summary", partial(build_hierarchy_summary_table, model))
    outputs.add_figures(model, graph)


def _plan_bine_results(outputs: OutputPlan, model: BiNE, graph: Graph) -> None:
    """Register the result files of `model`, whose fitted nodes will be those of `graph`."""
    outputs.check_ids(graph.row_ids, graph.column_ids)
    outputs.add_vectors("row-vectors", graph.row_ids, model.n_components, lambda: model.embedding_)
    outputs.add_vectors(
        "column-vectors", graph.column_ids, model.n_components, lambda: model.column_embedding_
    )
    outputs.add_recommendations(model, graph if graph.matrix.nnz else None)
    outputs.add_figures(model, graph)
