"""`write_report`: input validation, and rendering of the page from its templates."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skembed._bine import BiNE
from skembed._come import ComE
from skembed._graph.graph import Graph, GraphLike, as_graph
from skembed._graph.ids import are_ids_equal
from skembed._graph.node_columns import NodeTable, align_node_columns
from skembed._io.atomic import check_writable, write_atomically
from skembed._report.bine import build_bine_context
from skembed._report.come import build_come_context
from skembed._report.figures import render_figure
from skembed._report.provenance import describe_input, describe_parameters
from skembed._report.search import SearchIndex
from skembed._utils.extras import import_extra
from skembed._utils.sklearn import validate_params
from skembed._version import __version__
from skembed.plot._community_data import CommunityNames, check_community_names

MAX_PAGE_BYTES = 14_500_000  # Most mail servers accept an attachment of this size.
MAX_BY_COLUMNS = 10


@validate_params(
    {"model": [ComE, BiNE], "path": [str, os.PathLike], "title": [str, None]},
    prefer_skip_nested_validation=True,
)
def write_report(
    model: ComE | BiNE,
    path: str | os.PathLike[str],
    graph: GraphLike | None = None,
    by: NodeTable | None = None,
    *,
    community_names: CommunityNames | None = None,
    title: str | None = None,
) -> None:
    """Write an interactive report of a fitted model, as one HTML file that works offline.

    The file contains node ids and the values in `by`. This function requires the `report` extra.

    Parameters
    ----------
    model : ComE or BiNE
        A fitted estimator. To validate a BiNE, a clone of it is fitted to part of the edges.
    path : str or path-like
        The file to write. An existing file is replaced atomically.
    graph : matrix, Graph or network, optional
        The training graph. The report describes it, and draws the edges of a small one for ComE.
        For BiNE, it supplies the times, dislikes and attributes of the validation.
    by : DataFrame, Series, dict or array, optional
        Values per node for ComE, or per column for BiNE, as in `ComE.community_summary`. The report
        shows the first 10 columns.
    community_names : dict or list of str, optional
        For ComE, a name by label, for any of the communities of `labels_`.
    title : str, optional
        The heading of the page.

    Examples
    --------
    >>> import tempfile
    >>> from skembed import ComE, datasets, write_report
    >>> adjacency, blocks = datasets.make_communities(300, 3, random_state=0)
    >>> model = ComE(random_state=0).fit(adjacency)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_report(model, f"{directory}/report.html", adjacency, by=blocks.astype(str))
    """
    check_writable(Path(path))
    content = render_report(model, graph, by, community_names=community_names, title=title)
    write_atomically({Path(path): lambda stream: stream.write(content)})


def render_report(
    model: ComE | BiNE,
    graph: GraphLike | None = None,
    by: NodeTable | None = None,
    *,
    community_names: CommunityNames | None = None,
    title: str | None = None,
    filenames: dict[str, str] | None = None,
) -> bytes:
    """Return the UTF-8 page that `write_report` writes. `filenames` has the input files by role."""
    check_is_fitted(model)
    template = _load_template("come.html" if isinstance(model, ComE) else "bine.html")
    aligned_graph = None if graph is None else _align_graph(model, graph)
    columns = []
    if by is not None:
        columns = align_node_columns(by, model.column_ids_, model.n_features_in_, "by")
    shown_columns = columns[:MAX_BY_COLUMNS]

    if isinstance(model, ComE):
        names = check_community_names(community_names, model.n_communities_)
        context = build_come_context(model, aligned_graph, shown_columns, names)
    elif community_names is not None:
        raise ValueError("community_names requires a ComE model, got a BiNE model.")
    else:
        context = build_bine_context(model, aligned_graph, shown_columns)
    context |= {
        "title": title,
        "version": __version__,
        "estimator_name": type(model).__name__,
        "input_table": describe_input(
            model, aligned_graph, shown_columns, len(columns), filenames or {}
        ),
        "parameter_table": describe_parameters(model),
    }

    def render_page(index: SearchIndex) -> bytes:
        page = template.render(context, search_index=index, encoded_index=index.encode())
        return page.encode(errors="replace")  # An id can contain a lone surrogate.

    search_index: SearchIndex = context.pop("search_index")
    if search_index.estimate_id_bytes() <= MAX_PAGE_BYTES:
        page = render_page(search_index)
        if len(page) <= MAX_PAGE_BYTES:
            return page
    return render_page(search_index.drop_undrawn_nodes())


def _load_template(name: str) -> Any:
    """Return a Jinja template that escapes every value, unless it is marked as safe."""
    jinja2 = import_extra("jinja2", "report")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("skembed._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    environment.globals["render_figure"] = render_figure
    environment.globals["plotly_source"] = import_extra("plotly.offline", "report").get_plotlyjs()
    return environment.get_template(name)


def _align_graph(model: ComE | BiNE, X: GraphLike) -> Graph:
    """Return the training graph `X`, with its nodes in the order of the fitted ones."""
    graph, row_ids, column_ids = as_graph(X, bipartite=model._bipartite)
    expected_shape = len(model.embedding_), model.n_features_in_
    if isinstance(model, ComE) and model.directed_:
        graph.directed = True  # `as_graph` returns a new object, and a matrix has no direction.
    if graph.shape != expected_shape:
        raise ValueError(
            f"graph must have the shape of the training graph, {expected_shape}, got {graph.shape}."
        )
    target_ids: list[np.ndarray | None] = [
        None if ids is None or are_ids_equal(ids, fitted_ids) else fitted_ids
        for ids, fitted_ids in [(row_ids, model.row_ids_), (column_ids, model.column_ids_)]
    ]
    if all(ids is None for ids in target_ids):
        return graph
    aligned_graph = graph.reindex(*target_ids)
    if aligned_graph.matrix.nnz != graph.matrix.nnz:
        raise ValueError("graph must be the training graph, but it has ids that were not fitted.")
    return aligned_graph
