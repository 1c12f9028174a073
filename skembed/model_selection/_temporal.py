"""Splits of a graph's timestamped events."""

from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from skembed._graph.events import EVENT_INDEX_OFFSET, Events
from skembed._graph.graph import Graph
from skembed._utils.sklearn import Interval, validate_params

TEST_SIZE_CONSTRAINTS = [
    Interval(Real, 0, 1, closed="neither"),
    Interval(Integral, 1, None, closed="left"),
    None,
]


class TemporalEdgeSplit(BaseCrossValidator):
    """Rolling-origin cross-validation over the events of a `Graph` with times.

    The test sets are consecutive time windows that end at the last event. Each training set holds
    all earlier events. Events with equal times are never separated. A test set omits the events of
    nodes that are absent from its training set, unless they are columns with `column_attributes`.

    `split` yields keys that select events: ``graph[key]`` is the graph of those events and their
    nodes. They are not row indices, so a `y` cannot be split with them.

    Parameters
    ----------
    n_splits : int, default=3
        The number of test windows.
    test_size : float, int or None, default=None
        The fraction (float) or the number (int) of events in each window. None uses
        ``0.3 / n_splits``, so that every training set has about 70% of the events or more.

    See Also
    --------
    split_edges : A single split.
    make_ranking_scorer : Scores recommendations against each test window.

    Examples
    --------
    >>> from skembed import Graph
    >>> from skembed.model_selection import TemporalEdgeSplit
    >>> events = [("a", "x", 1), ("b", "y", 2), ("a", "y", 3), ("b", "x", 4)]
    >>> graph = Graph.from_edges(events, time=2, bipartite=True)
    >>> for train, test in TemporalEdgeSplit(2, test_size=1).split(graph):
    ...     print(graph[train].events.times, graph[test].events.times)
    [1. 2.] [3.]
    [1. 2. 3.] [4.]
    """

    @validate_params(
        {
            "n_splits": [Interval(Integral, 1, None, closed="left")],
            "test_size": TEST_SIZE_CONSTRAINTS,
        },
        prefer_skip_nested_validation=True,
    )
    def __init__(self, n_splits: int = 3, *, test_size: float | None = None) -> None:
        self.n_splits = n_splits
        self.test_size = test_size

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`.

        Parameters
        ----------
        X, y, groups : ignored
            Present for consistency with the scikit-learn API.

        Returns
        -------
        int
        """
        return self.n_splits

    def split(
        self, X: Graph, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the keys of each training set and test set, in time order.

        Parameters
        ----------
        X : Graph
            A graph with `events`.
        y, groups : None
            Present for consistency with the scikit-learn API.

        Yields
        ------
        train, test : ndarray of int64
            Keys for ``X[train]`` and ``X[test]``.
        """
        events = get_events(X, "TemporalEdgeSplit")
        if y is not None:
            raise ValueError(f"TemporalEdgeSplit requires y=None, got {type(y).__name__}.")
        test_size = 0.3 / self.n_splits if self.test_size is None else self.test_size
        bounds = [*_find_window_starts(events, test_size, self.n_splits), len(events.times)]
        for start, stop in pairwise(bounds):
            train, test = np.arange(start), np.arange(start, stop)
            is_known_row, is_known_column = X._find_active_nodes(events.select(train))
            test = test[is_known_row[events.rows[test]] & is_known_column[events.columns[test]]]
            if not test.size:
                raise ValueError(
                    f"The test window from time {events.times[start]:.15g} has no event between "
                    f"nodes that occur earlier. Increase test_size from {test_size:g}."
                )
            yield train + EVENT_INDEX_OFFSET, test + EVENT_INDEX_OFFSET


def get_events(graph: object, caller: str) -> Events:
    """Return the events of `graph`. Raise an error that names `caller` if it has none."""
    if not isinstance(graph, Graph):
        raise TypeError(
            f"{caller} requires a Graph with times, got {type(graph).__name__}. Pass "
            "Graph.from_edges(table, time=COLUMN)."
        )
    if graph.events is None:
        raise ValueError(
            f"{caller} requires edges with times, but the graph has none. Read its table with "
            "time=COLUMN."
        )
    return graph.events


def count_test_edges(test_size: float, n_edges: int) -> int:
    """Convert `test_size`, a fraction or a count, to a count from 1 to ``n_edges - 1``."""
    n_test_edges = int(test_size) if test_size >= 1 else max(round(test_size * n_edges), 1)
    if n_test_edges >= n_edges:
        raise ValueError(
            f"test_size must leave at least one of the {n_edges} edges for training, got "
            f"test_size={test_size}."
        )
    return n_test_edges


def split_by_time(graph: Graph, test_size: float) -> tuple[Graph, Graph]:
    """Return the graph as it was before its latest events, and the graph of those events."""
    events = get_events(graph, "strategy='time'")
    (start,) = _find_window_starts(events, test_size, 1)
    train, test = _split_events(graph, np.arange(len(events.times)) >= start)
    masks = train._find_active_nodes(events.select(np.arange(start)))
    # The training nodes come first, so that they have the same indices in both graphs.
    rows, columns = (np.argsort(~mask, kind="stable") for mask in masks)
    return train[masks], test[rows, columns]


def split_last_events(graph: Graph, n_events: float) -> tuple[Graph, Graph]:
    """Hold out each row's last `n_events` positive events, if it has an earlier one.

    The row's other events after the first held-out one, such as returns, are also held out.
    """
    events = get_events(graph, "strategy='leave_last_out'")
    if n_events < 1:
        raise ValueError(
            "With strategy='leave_last_out', test_size must be the number of events per row, got "
            f"{n_events}."
        )
    if not graph.bipartite and events.is_reversed is not None:
        raise ValueError(
            "strategy='leave_last_out' requires a bipartite or directed graph, in which each event "
            "belongs to one row. For an undirected graph, use strategy='time'."
        )
    is_positive = np.ones(len(events.rows), bool) if events.weights is None else events.weights > 0
    order = np.argsort(events.rows, kind="stable")
    sorted_rows = events.rows[order]
    n_positives = np.bincount(events.rows[is_positive], minlength=graph.shape[0])
    # The number of positive events in the same row that follow each event.
    n_later = np.cumsum(n_positives)[sorted_rows] - np.cumsum(is_positive[order])

    is_test = np.empty(len(order), dtype=bool)
    is_test[order] = (n_later < n_events) & (n_positives[sorted_rows] > n_events)
    if not is_test.any():
        raise ValueError(
            f"strategy='leave_last_out' requires a row with more than {n_events} positive events, "
            f"got at most {n_positives.max(initial=0)} per row."
        )
    return _split_events(graph, is_test)


def _split_events(graph: Graph, is_test: np.ndarray) -> tuple[Graph, Graph]:
    """Return the spanning subgraphs of the events outside and inside the mask `is_test`."""
    edges = graph._get_edges()
    train, test = (graph._replace_edges(edges.select_events(mask)) for mask in (~is_test, is_test))
    train._is_temporal_split = test._is_temporal_split = True
    return train, test


def _find_window_starts(events: Events, test_size: float, n_windows: int) -> np.ndarray:
    """Return the increasing index of the first event in each of the last `n_windows` windows."""
    times = events.times
    if events.is_reversed is not None and not events.is_reversed.all():
        times = times[~events.is_reversed]
    n_test_events = count_test_edges(test_size, len(times))
    if n_windows * n_test_events >= len(times):
        raise ValueError(
            f"n_splits={n_windows} windows of {n_test_events:,} events leave none of the "
            f"{len(times):,} events for training. Lower n_splits or test_size."
        )
    cutoffs = times[len(times) - n_test_events * np.arange(n_windows, 0, -1)]
    starts = np.searchsorted(events.times, cutoffs)
    if starts[0] == 0:
        raise ValueError(
            f"The times must have a value earlier than {cutoffs[0]:.15g}, the cutoff for "
            f"test_size={test_size}, got no earlier value."
        )
    if (np.diff(starts) == 0).any():
        raise ValueError(
            f"n_splits={n_windows} requires as many distinct cutoff times, got "
            f"{len(np.unique(starts))}. Lower n_splits, or increase test_size."
        )
    return starts
