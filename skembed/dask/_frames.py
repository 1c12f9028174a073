"""The results of a fit as Dask DataFrames, whose partitions are ranges of the sorted ids."""

import copy
import weakref
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.task_spec import TaskRef
from distributed import Future

from skembed._bine import BiNE
from skembed._bine.model import ROWS
from skembed.dask._node_ids import convert_to_local_ids
from skembed.dask._remote_fit import FitResult, RemoteFit
from skembed.dask._task_scope import TaskScope

_MAX_ROWS_PER_PARTITION = 2**16
_MIN_PARTITIONS = 4  # Ranking even a few rows takes long enough to be divided among the workers.


def make_vector_frame(fit: RemoteFit, side: int) -> dd.DataFrame:
    """Return the vectors of the rows or of the columns, indexed by id."""
    vectors = dask.delayed(_get_vectors)(TaskRef(fit.result.key), side)
    return _make_indexed_frame(fit, side, vectors, fit.summary.feature_names, np.float32)


def make_community_frame(fit: RemoteFit, level: int | None) -> dd.DataFrame:
    """Return the column `community` at `level`, indexed by id. Raise if `level` is invalid."""
    level_index = _evaluate_task(_check_level, fit.result, level)
    labels = dask.delayed(_get_labels)(TaskRef(fit.result.key), level_index)
    return _make_indexed_frame(fit, ROWS, labels, ["community"], np.int64)


def make_recommendation_frame(fit: RemoteFit, query: dict[str, Any]) -> dd.DataFrame:
    """Return `BiNE.recommendations(**query)`. Raise its errors now, for the first row."""
    row_ids, column_ids = TaskRef(fit.row_ids.key), TaskRef(fit.column_ids.key)
    model = dask.delayed(_prepare_recommender)(TaskRef(fit.result.key), column_ids)
    arguments = model, row_ids, column_ids, dask.delayed(query, traverse=False)
    rank_rows = dask.delayed(_rank_rows)
    meta = rank_rows(*arguments, 0, 1).head(0).compute(scheduler=fit.result.client)
    partitions = [rank_rows(*arguments, *rows) for rows in pairwise(_split_rows(fit, ROWS))]
    return _make_frame(fit, partitions, meta)


def _make_frame(
    fit: RemoteFit, partitions: list, meta: pd.DataFrame, divisions: tuple | None = None
) -> dd.DataFrame:
    """Return a frame that, like every frame derived from it, keeps `fit` on the cluster.

    Its tasks refer to the futures only by key. A scheduler in the client's process logs the task
    objects, so a future inside them would never be released.
    """
    frame = dd.from_delayed(partitions, meta=meta, divisions=divisions, verify_meta=False)
    weakref.finalize(frame.expr, lambda fit: None, fit)
    return frame


def _evaluate_task(function: Callable[..., Any], future: Future, *arguments: Any) -> Any:
    """Return `function(future.result(), *arguments)`, evaluated on a worker."""
    with TaskScope(future.client) as scope:
        return scope.submit(function, future, *arguments).result()


def _split_rows(fit: RemoteFit, side: int) -> list[int]:
    """Return the first index of each partition, followed by the number of nodes of `side`."""
    n_nodes = fit.summary.shape[side]
    n_rows = min(_MAX_ROWS_PER_PARTITION, -(-n_nodes // _MIN_PARTITIONS))
    return [*range(0, n_nodes, n_rows), n_nodes]


def _make_indexed_frame(
    fit: RemoteFit, side: int, values: Any, columns: list[str], dtype: type
) -> dd.DataFrame:
    """Return a frame with known divisions. `values` is a delayed (n_nodes, n_columns) array."""
    ids, bounds = fit.row_ids if side == ROWS else fit.column_ids, _split_rows(fit, side)
    division_ids = _evaluate_task(_take_ids, ids, [*bounds[:-1], bounds[-1] - 1])
    make_partition = dask.delayed(_make_partition)
    partitions = [
        make_partition(values, TaskRef(ids.key), columns, dtype, *rows) for rows in pairwise(bounds)
    ]
    meta = _make_partition(np.empty((0, len(columns))), division_ids, columns, dtype, 0, 0)
    divisions = tuple(division_ids.to_pylist())
    return _make_frame(fit, partitions, meta, divisions)


def _take_ids(ids: pa.Array, indices: list[int]) -> pa.Array:
    return ids.take(indices)


def _make_partition(
    values: Any, ids: pa.Array, columns: list[str], dtype: type, start: int, stop: int
) -> pd.DataFrame:
    index = pd.Index(ids[start:stop].to_pandas(), name="id")
    return pd.DataFrame(np.array(values[start:stop], dtype), index, columns, copy=False)


def _get_vectors(result: FitResult, side: int) -> Any:
    return result.estimator.embedding_ if side == ROWS else result.estimator.column_embedding_


def _check_level(result: FitResult, level: int | None) -> int:
    return result.estimator._check_level(level)


def _get_labels(result: FitResult, level_index: int) -> np.ndarray:
    return result.estimator.hierarchy_[level_index, :, None]


def _prepare_recommender(result: FitResult, column_ids: pa.Array) -> BiNE:
    """Return the estimator with all column vectors, which each row is scored against."""
    estimator = copy.copy(result.estimator).set_params(n_jobs=1)
    estimator._model = estimator._model._replace(walk_loss=None)  # Only the fold-in reads it.
    estimator.column_embedding_ = np.asarray(estimator.column_embedding_)
    estimator.column_ids_ = convert_to_local_ids(column_ids)
    estimator._freeze_arrays()
    return estimator


def _rank_rows(
    estimator: BiNE,
    row_ids: pa.Array,
    column_ids: pa.Array,
    query: dict[str, Any],
    start: int,
    stop: int,
) -> pd.DataFrame:
    """Return the recommendations of an estimator that has only the rows `start` to `stop`."""
    estimator, model = copy.copy(estimator), estimator._model
    estimator._model = model._replace(history=model.history.slice_rows(slice(start, stop)))
    estimator.embedding_ = np.asarray(estimator.embedding_[start:stop])
    estimator.row_ids_ = convert_to_local_ids(row_ids[start:stop])
    table = estimator.recommendations(**query)
    # The inferred dtypes would differ between partitions, for empty ones and for uint64 ids.
    ids = {"id": row_ids, "column": column_ids}
    return table.astype({name: values[:0].to_pandas().dtype for name, values in ids.items()})
