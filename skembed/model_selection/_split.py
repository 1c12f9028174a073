"""Random and temporal train-test splits of a graph's edges."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from skembed._graph.frames import collect_frame, is_frame
from skembed._graph.graph import Graph, GraphLike
from skembed._utils.seeds import as_generator
from skembed._utils.sklearn import StrOptions, validate_params
from skembed.model_selection._pair_graph import COMMON_CONSTRAINTS, PairGraph
from skembed.model_selection._temporal import (
    TEST_SIZE_CONSTRAINTS,
    count_test_edges,
    split_by_time,
    split_last_events,
)

_DEFAULT_TEST_FRACTION = 0.2


@validate_params(
    {
        "test_size": TEST_SIZE_CONSTRAINTS,
        "strategy": [StrOptions({"random", "time", "leave_last_out"}), None],
        **COMMON_CONSTRAINTS,
    },
    prefer_skip_nested_validation=True,
)
def split_edges(
    graph: GraphLike,
    test_size: float | None = None,
    *,
    strategy: str | None = None,
    time: Hashable = None,
    bipartite: bool | None = None,
    random_state: int | np.random.RandomState | None = None,
    **edge_options: Any,
) -> tuple[Graph, Graph] | tuple[sparse.csr_array, sparse.csr_array]:
    """Split a graph's edges, randomly or by time, into a training graph and a test graph.

    Parameters
    ----------
    graph : matrix, Graph, DataFrame or networkx graph
        The graph to split. With `time`, `edge_options` or a temporal `strategy`, a DataFrame is an
        edge table that `Graph.from_edges` accepts.
    test_size : float, int or None, default=None
        The fraction (float) or the number (int) to hold out: of adjacent node pairs for "random",
        and of events for "time". None is 0.2. For "leave_last_out", it is the number of events per
        row, and None is 1.
    strategy : {"random", "time", "leave_last_out"} or None, default=None
        None is "time" if `time` is given, and "random" otherwise.

        - "random" holds out random node pairs. A node can be isolated in either graph.
        - "time" holds out the latest events. Events with equal times are not separated, so the
          test set can exceed `test_size`.
        - "leave_last_out" holds out the last positive event of each row that has an earlier one.
          Events with equal times are in table order.

        With the last two, a pair that has events on both sides of the split is in both graphs.
    time : column name, "auto" or None, default=None
        The time column of an edge table, as in `Graph.from_edges`. A Graph has its own times.
    bipartite : bool or None, default=None
        Whether rows and columns are distinct sets of nodes. If not, (u, v) and (v, u) are assigned
        to the same graph, even if the matrix is asymmetric. None uses `Graph.bipartite`, which by
        default is True if the matrix is not square, or if its row and column ids differ.
    random_state : int, RandomState or None, default=None
        Controls the random split. Pass an int for reproducible results.
    **edge_options
        Other parameters of `Graph.from_edges` for an edge table, such as `source` and `target`.

    Returns
    -------
    train, test : Graph or csr_array
        Graphs if `graph` has ids, with its attributes, dislikes and events. Both have every node,
        except that with "time", `train` has only the nodes that occur before the cutoff, and any
        columns with `column_attributes`. `test` then lists those nodes first, and
        ``test.reindex_like(train)`` excludes the others.

    Examples
    --------
    >>> from skembed.datasets import make_communities
    >>> from skembed.model_selection import split_edges
    >>> adjacency, _ = make_communities(100, 2, random_state=0)
    >>> train, test = split_edges(adjacency, random_state=0)
    >>> train.nnz, test.nnz, (test != test.T).nnz
    (1600, 400, 0)
    """
    if strategy is None:
        strategy = "random" if time is None else "time"
    if strategy != "random":
        timed_graph = _read_graph(collect_frame(graph), time, bipartite, edge_options)
        if strategy == "time":
            return split_by_time(timed_graph, test_size or _DEFAULT_TEST_FRACTION)
        return split_last_events(timed_graph, 1 if test_size is None else test_size)
    if time is not None or edge_options:
        graph = _read_graph(collect_frame(graph), time, bipartite, edge_options)

    pair_graph = PairGraph(graph, bipartite, keep_direction=False)
    # `pair_indices` maps each stored entry to its node pair, which is the unit that is sampled.
    if pair_graph.bipartite:
        pair_indices = np.arange(pair_graph.matrix.nnz)
    else:
        rows, columns = pair_graph.matrix.nonzero()
        _, pair_indices = np.unique(pair_graph.encode_keys(rows, columns), return_inverse=True)
    n_pairs = int(pair_indices.max(initial=-1)) + 1
    n_test_pairs = count_test_edges(test_size or _DEFAULT_TEST_FRACTION, n_pairs)

    rng = as_generator(random_state)
    is_test_pair = np.zeros(n_pairs, dtype=bool)
    is_test_pair[rng.choice(n_pairs, n_test_pairs, replace=False)] = True
    return pair_graph.split_entries(is_test_pair[pair_indices])


def _read_graph(
    source: object, time: Hashable, bipartite: bool | None, edge_options: dict[str, Any]
) -> Graph:
    """Return the Graph of an edge table, or validate the parameters for a Graph."""
    if is_frame(source):
        time = "auto" if time is None else time
        return Graph.from_edges(source, time=time, bipartite=bipartite, **edge_options)
    if isinstance(source, Graph) and not edge_options:
        if time not in (None, "auto", source.time_column):
            raise ValueError(
                f"time must be the graph's time column, {source.time_column!r}, got {time!r}. To "
                f"use another column, read the table with time={time!r}."
            )
        return source if bipartite is None else Graph(source, bipartite=bipartite)
    cause = f"With {', '.join(edge_options)}" if edge_options else "For a split by time"
    raise TypeError(f"{cause}, graph must be a table of edges, got {type(source).__name__}.")
