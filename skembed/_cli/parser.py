"""The argument parser.

This module is imported before the arguments are parsed, so it imports no third-party package.
"""

import argparse
from typing import NoReturn

from skembed._cli.options import (
    EXECUTION_OPTIONS,
    READER_OPTIONS,
    OptionSpecs,
    build_estimator_options,
    get_flag_name,
    parse_path,
    parse_positive_integer,
)
from skembed._version import __version__

EXIT_USAGE_ERROR = 2
_TABLE_FORMATS = ["csv", "parquet", "xlsx", "word2vec"]
_MAX_LEVELS = 8  # Of `ComE.hierarchy_`.


class _ArgumentParser(argparse.ArgumentParser):
    """A parser that reports a usage error as a single line."""

    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_USAGE_ERROR, f"skembed: error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the top-level parser, with one subparser per command."""
    parser = _ArgumentParser(
        prog="skembed", description="Compute node embeddings from a file of edges."
    )
    parser.add_argument("--version", action="version", version=f"skembed {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = [
        ("come", "embed a graph and detect its communities", _add_come_arguments),
        ("bine", "embed a bipartite graph and recommend columns to its rows", _add_bine_arguments),
        ("apply", "embed new nodes from their edges, with a saved model", _add_apply_arguments),
        ("update", "update a saved model with new edges", _add_update_arguments),
        ("demo", "detect the communities of Zachary's karate club", _add_demo_arguments),
    ]
    for name, summary, add_arguments in commands:
        description = f"skembed {name}: {summary}."
        add_arguments(subparsers.add_parser(name, help=summary, description=description))
    return parser


def _add_come_arguments(parser: argparse.ArgumentParser) -> None:
    _add_input_arguments(parser)
    _add_output_arguments(parser, [*_TABLE_FORMATS, "gexf"], required=True)
    _add_community_arguments(parser)
    parser.add_argument(
        "--no-bipartite",
        dest="bipartite",
        action="store_false",
        default=None,
        help="treat a source and a target with the same id as one node",
    )
    _add_plot_arguments(parser)
    _add_option_group(parser, "model", build_estimator_options("ComE"))
    _add_seed_argument(_add_execution_arguments(parser))
    _add_cluster_arguments(parser)


def _add_bine_arguments(parser: argparse.ArgumentParser) -> None:
    _add_input_arguments(parser)
    _add_output_arguments(parser, _TABLE_FORMATS, required=True)
    _add_recommendation_arguments(parser)
    _add_plot_arguments(parser)
    _add_option_group(parser, "model", build_estimator_options("BiNE"))
    _add_seed_argument(_add_execution_arguments(parser))
    _add_cluster_arguments(parser)


def _add_apply_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    _add_input_arguments(parser)
    _add_output_arguments(parser, _TABLE_FORMATS, required=True)
    _add_community_arguments(parser)
    _add_recommendation_arguments(parser)
    parser.add_argument("--all-nodes", action="store_true", help="ComE: also embed fitted nodes")
    parser.add_argument(
        "--hops",
        type=parse_positive_integer,
        default=2,
        metavar="N",
        help="ComE: maximum distance from a new node to a fitted node (default: 2)",
    )
    parser.add_argument(
        "--columns", action="store_true", help="BiNE: embed the targets instead of the sources"
    )
    parser.add_argument(
        "--id-list",
        action="store_true",
        help="BiNE: FILE lists the rows to recommend for, one id per line, instead of edges",
    )
    _add_execution_arguments(parser)


def _add_update_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "For a BiNE model, FILE has only the new edges. For a ComE model, it has the whole graph. "
        "Without --output, MODEL is replaced, with its results if it is a directory."
    )
    _add_model_argument(parser)
    _add_input_arguments(parser)
    _add_output_arguments(parser, [*_TABLE_FORMATS, "gexf"], required=False)
    _add_community_arguments(parser)
    _add_recommendation_arguments(parser)
    _add_plot_arguments(parser)
    _add_execution_arguments(parser).add_argument(
        "--seed", dest="random_state", type=int, metavar="N", help="default: the model's seed"
    )


def _add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=parse_path,
        metavar="MODEL",
        help="a model file, or a directory that contains model.skembed",
    )


def _add_demo_arguments(parser: argparse.ArgumentParser) -> None:
    _add_output_arguments(parser, [*_TABLE_FORMATS, "gexf"], required=False)
    _add_seed_argument(_add_execution_arguments(parser))
    parser.set_defaults(level=None, all_probabilities=False, plot=True, show_ids=None)
    parser.set_defaults(report=True, by=None)


def _add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=parse_path, metavar="FILE", help="edge file: text, xlsx, Parquet, GraphML..."
    )
    group = _add_option_group(parser, "input (inferred from the file by default)", READER_OPTIONS)
    group.add_argument(
        "--no-weight", dest="weight", action="store_const", const=None, help="set each weight to 1"
    )
    group.add_argument(
        "--no-time", dest="time", action="store_const", const=None, help="ignore the times"
    )
    parser.add_argument(
        "--attributes",
        type=parse_path,
        metavar="FILE",
        help="table of node attributes, which for BiNE are those of the rows",
    )


def _add_output_arguments(
    parser: argparse.ArgumentParser, formats: list[str], *, required: bool
) -> None:
    parser.add_argument(
        "-o",
        "--output",
        dest="output_directory",
        type=parse_path,
        required=required,
        metavar="DIR",
        help="output directory",
    )
    parser.add_argument(
        "--format",
        dest="output_format",
        choices=formats,
        help="output format (default: csv)",
    )


def _add_community_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--level",
        type=int,
        choices=range(-_MAX_LEVELS, _MAX_LEVELS),
        metavar="N",
        help="ComE: the level of the hierarchy to write as the communities. 0 is the coarsest, and "
        "-1 the finest (default: the level that the model selects)",
    )
    parser.add_argument(
        "--all-probabilities",
        action="store_true",
        help="ComE: write the probability of every community, not only of the top two",
    )


def _add_recommendation_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--top",
        type=parse_positive_integer,
        default=10,
        metavar="N",
        help="BiNE: number of recommendations per row (default: 10)",
    )
    parser.add_argument(
        "--keep-known", action="store_true", help="BiNE: also recommend a row's own columns"
    )
    parser.add_argument(
        "--column-attributes",
        type=parse_path,
        metavar="FILE",
        help="BiNE: table of column attributes. An id without edges becomes a column",
    )


def _add_plot_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-plot", dest="plot", action="store_false", help="skip plot.png")
    parser.add_argument("--show-ids", nargs="+", metavar="ID", help="nodes to annotate in the plot")
    parser.add_argument("--no-report", dest="report", action="store_false", help="skip report.html")
    parser.add_argument(
        "--by",
        type=parse_path,
        metavar="FILE",
        help="table of values by id, to show in the results without fitting to them",
    )


def _add_execution_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    return _add_option_group(parser, "execution", EXECUTION_OPTIONS)


def _add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("cluster (FILE and the results are Parquet)")
    exclusive_group = group.add_mutually_exclusive_group()
    exclusive_group.add_argument(
        "--scheduler", metavar="ADDRESS", help="fit on the Dask cluster of this scheduler"
    )
    exclusive_group.add_argument(
        "--workers",
        type=parse_positive_integer,
        metavar="N",
        help="fit on a Dask cluster of N processes on this machine",
    )
    group.add_argument(
        "--save-model",
        action="store_true",
        help="also download and write model.skembed, which a fit without a cluster always writes",
    )


def _add_seed_argument(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--seed",
        dest="random_state",
        type=int,
        default=0,
        metavar="N",
        help="random seed (default: 0)",
    )


def _add_option_group(
    parser: argparse.ArgumentParser, title: str, options: OptionSpecs
) -> argparse._ArgumentGroup:
    """Add `options` as a group. An omitted option without a default is absent from the result."""
    group = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
    for name, spec in options.items():
        group.add_argument(get_flag_name(name), dest=name, **spec)
    return group
