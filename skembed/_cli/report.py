"""The `report.html` output of the commands that fit or update a model, and the option `--by`."""

from argparse import Namespace
from typing import TYPE_CHECKING

from scipy import sparse

from skembed._bine import BiNE
from skembed._cli.options import get_supplied_options
from skembed._come import ComE
from skembed._graph.graph import Graph
from skembed._graph.node_columns import align_node_columns
from skembed._io.atomic import Writer
from skembed._io.edges.files import read_bytes, wrap_parse_errors
from skembed._io.edges.options import ReadOptions
from skembed._report import render_report
from skembed._utils.extras import import_extra

if TYPE_CHECKING:
    import pandas


def read_by_table(args: Namespace, graph: Graph) -> "pandas.DataFrame | None":
    """Return the table that `--by` names, indexed by id. It must match a column of `graph`."""
    if args.by is None:
        return None
    # Deferred import: the module requires pandas and pyarrow, which are optional.
    from skembed._cli.attributes import parse_attributes

    options = ReadOptions(**get_supplied_options(args, {"encoding", "decimal"}))
    with wrap_parse_errors(args.by):
        table, ids = parse_attributes(*read_bytes(args.by), options)
        if isinstance(table, sparse.sparray):
            raise ValueError("--by requires a table with ids, got a sparse matrix.")
        table = table.set_axis(ids).rename_axis("id")
        align_node_columns(table.iloc[:, :0], graph.column_ids, graph.shape[1], "by")
    return table


def make_report_writer(
    model: ComE | BiNE, graph: Graph, by: "pandas.DataFrame | None", args: Namespace
) -> Writer:
    """Return a writer to call after `model` is fitted. `graph` has no edges after `partial_fit`."""
    for module in ("jinja2", "plotly"):
        import_extra(module, "cli")
    labels = {
        "file": "Update file" if args.command == "update" else "Edge file",
        "attributes": "Attribute file",
        "column_attributes": "Column attribute file",
        "by": "Comparison file",
    }
    paths = {label: getattr(args, name, None) for name, label in labels.items()}
    filenames = {label: path.name for label, path in paths.items() if path is not None}
    training_graph = graph if graph.matrix.nnz else None
    return lambda stream: stream.write(
        render_report(model, training_graph, by, filenames=filenames)
    )
