"""The tables that say what was read and how the model was fitted."""

from numbers import Real

import numpy as np

from skembed._bine import BiNE
from skembed._come import ComE
from skembed._graph.csr import is_weighted
from skembed._graph.graph import Graph
from skembed._graph.node_columns import NodeColumn
from skembed._report.tables import Table, format_number, make_text_column

# Times outside this range, the years 1971 to 2999, are shown as numbers. They may be counters.
_DATE_RANGE_SECONDS = 3.2e7, 3.2e10


def describe_input(
    model: ComE | BiNE,
    graph: Graph | None,
    by_columns: list[NodeColumn],
    n_by_columns: int,
    filenames: dict[str, str],
) -> Table:
    """Return the properties of the input. `by_columns` are the first of `n_by_columns` columns."""
    if isinstance(model, ComE):
        properties = filenames | {"Nodes": f"{model.n_features_in_:,}"}
    else:
        properties = filenames | {
            "Rows": f"{len(model.embedding_):,}",
            "Columns": f"{model.n_features_in_:,}",
        }
    if graph is not None:
        properties |= _describe_graph(graph)
    elif hasattr(model, "n_entries_"):  # A model from a format-1 file lacks it.
        properties["Nonzero matrix entries"] = f"{model.n_entries_:,}"

    for column in by_columns:
        kind = "numbers" if column.categories is None else f"{len(column.categories):,} categories"
        coverage = f"{column.is_present.sum():,} of {len(column.values):,} ids"
        properties[f"Compared with “{column.name}”"] = f"{kind}, for {coverage}"
    if n_by_columns > len(by_columns):
        properties["Omitted comparison columns"] = f"{n_by_columns - len(by_columns):,}"
    return [
        make_text_column("Property", properties),
        make_text_column("Value", properties.values()),
    ]


def describe_parameters(model: ComE | BiNE) -> Table:
    """Return the parameters of `model`, with the fitted value of each one that is "auto"."""
    parameters = model.get_params(deep=False)
    texts = []
    for name, value in parameters.items():
        text = str(value)
        fitted_value = getattr(model, f"{name}_", None)
        if text == "auto" and isinstance(fitted_value, Real):
            text += f" → {format_number(float(fitted_value))}"
        elif text == "auto" and fitted_value is not None:
            text += f" → {fitted_value}"
        texts.append(text)
    return [make_text_column("Parameter", parameters), make_text_column("Value", texts)]


def _describe_graph(graph: Graph) -> dict[str, str]:
    properties = {
        "Edges": f"{graph.n_edges:,}",
        "Weighted": "yes" if is_weighted(graph.matrix) else "no",
    }
    if not graph.bipartite:
        properties["Directed"] = "yes" if graph.directed else "no"
    if graph.dislikes is not None:
        properties["Dislikes"] = f"{graph.dislikes.nnz:,}"
    if graph.edge_columns is not None:
        for role, name in {**graph.edge_columns._asdict(), "time": graph.time_column}.items():
            if name is not None:
                properties[f"{role.capitalize()} column"] = str(name)
        properties["Duplicate edges"] = graph.duplicates
    if graph.events is not None and len(graph.events.times):
        properties["Period"] = " to ".join(map(_format_time, graph.events.times[[0, -1]]))
    tables = {"Attributes": graph.attributes, "Column attributes": graph.column_attributes}
    for name, table in tables.items():
        if table is not None:
            properties[name] = f"{table.shape[1]:,}"
    return properties


def _format_time(seconds: float) -> str:
    if _DATE_RANGE_SECONDS[0] <= abs(seconds) <= _DATE_RANGE_SECONDS[1]:
        return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))
    return f"{seconds:.15g}"
