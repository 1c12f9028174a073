"""A fit that runs on a cluster, and the client's references to its result."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from dask.sizeof import sizeof
from distributed import Client, Future

from skembed._base import GraphEmbedding
from skembed._graph.columns import EdgeOptions
from skembed._graph.graph import Graph
from skembed.dask._coordinator import download_result, fit_on_cluster
from skembed.dask._edge_table import EdgeTable
from skembed.dask._node_ids import convert_to_local_ids
from skembed.dask._progress import publish_progress, show_progress
from skembed.dask._row_blocks import build_graph
from skembed.dask._task_scope import TaskScope, issue_warnings, record_warnings

_BYTES_PER_ENTRY = 12  # Of a graph or a model. The scheduler moves tasks to their larger inputs.


class FitSummary(NamedTuple):
    """What the client learns about a fit. `attributes` holds the scalar fitted attributes."""

    attributes: dict[str, Any]
    feature_names: list[str]
    shape: tuple[int, int]
    n_levels: int
    table_layout: tuple[Any, ...]  # The graph's `edge_columns`, `time_column` and `duplicates`.
    warnings: list[Warning]


@dataclass(frozen=True)
class FitResult:
    """The coordinator's result. The estimator has sharded tables, and indices instead of ids."""

    estimator: Any
    summary: FitSummary


class RemoteFit(NamedTuple):
    """The futures of a `FitResult` and of its ids. They keep the model in the cluster's memory."""

    result: Future
    row_ids: Future
    column_ids: Future
    summary: FitSummary

    def download_estimator(self) -> Any:
        """Return an ordinary fitted estimator."""
        estimator = download_result(self.result.client, self.result).estimator
        estimator.row_ids_ = estimator.column_ids_ = convert_to_local_ids(self.row_ids.result())
        if self.column_ids is not self.row_ids:
            estimator.column_ids_ = convert_to_local_ids(self.column_ids.result())
        estimator._freeze_arrays()
        return estimator


def fit_remotely(
    client: Client, estimator: GraphEmbedding, table: EdgeTable, options: EdgeOptions, verbose: int
) -> RemoteFit:
    """Fit a copy of `estimator` to `table`. An exception or an interrupt releases every task."""
    description = type(estimator).__name__
    with TaskScope(client) as scope:
        with show_progress(client, description, verbose) as topic:
            graph, row_ids, column_ids = build_graph(scope, table, options)
            result = scope.submit(_fit_estimator, estimator, graph, topic)
            scope.release([graph])
            summary = scope.submit(_get_summary, result).result()
        issue_warnings(summary.warnings)
        return RemoteFit(
            scope.detach(result), scope.detach(row_ids), scope.detach(column_ids), summary
        )


def _fit_estimator(estimator: GraphEmbedding, graph: Graph, topic: str | None) -> FitResult:
    """The coordinator task. If Dask reruns it, the copy of `random_state` gives the same result."""
    with publish_progress(topic):
        fitted, messages = record_warnings(fit_on_cluster, copy.deepcopy(estimator), graph)
    attributes = {
        name: value
        for name, value in vars(fitted).items()
        if name.endswith("_") and isinstance(value, int | float | str | list | None)
    }
    summary = FitSummary(
        attributes,
        fitted.get_feature_names_out().tolist(),
        graph.shape,
        len(getattr(fitted, "hierarchy_", ())),
        (graph.edge_columns, graph.time_column, graph.duplicates),
        messages,
    )
    return FitResult(fitted, summary)


def _get_summary(result: FitResult) -> FitSummary:
    return result.summary


@sizeof.register(Graph)
def _estimate_graph_bytes(graph: Graph) -> int:
    return _BYTES_PER_ENTRY * graph.matrix.nnz


@sizeof.register(FitResult)
def _estimate_result_bytes(result: FitResult) -> int:
    return _BYTES_PER_ENTRY * result.estimator.n_entries_
