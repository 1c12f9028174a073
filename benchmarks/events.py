"""Compare BiNE with time-decayed baselines on event logs, and measure its updates and its speed.

``DATA/events/NAME/events.npz`` has the arrays `user`, `item` and `timestamp`, in seconds.
"""

import argparse
import copy
import time
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from benchmarks import _ranking
from benchmarks._common import (
    fit_each_seed,
    list_dataset_directories,
    make_parser,
    print_header,
    print_row,
)
from skembed import BiNE, Graph, metrics
from skembed.model_selection import split_edges

DAY = 86400
MAX_TEST_ROWS = 3000
MAX_EASE_COLUMNS = 6000
N_DAILY_UPDATES = 30
# The half-lives of the training events, as fractions of the time span.
DECAY_GRID = [np.inf, 1 / 4, 1 / 32]
POPULARITY_DECAY_GRID = [np.inf, 1 / 4, 1 / 16, 1 / 64, 1 / 256]
QUERY_DECAY_GRID = [np.inf, 10, 2]  # The half-lives of a query's events, in events.
EASE_PENALTY_GRID = [30, 300]


class Task(NamedTuple):
    """A training graph, and the new edges of some of its rows."""

    train: Graph
    rows: np.ndarray  # (n_rows,)
    targets: sparse.csr_array  # (n_rows, n_columns)

    @classmethod
    def from_split(cls, graph: Graph, **split_options: Any) -> "Task":
        """Split `graph` with `split_edges`, and sample the rows that have new edges."""
        train, test = split_edges(graph, **split_options)
        targets = (test.reindex_like(train).matrix > 0) > (train.matrix > 0)
        rows = np.flatnonzero(np.diff(targets.indptr))
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:MAX_TEST_ROWS])
        return cls(train, rows, targets[rows])

    def evaluate_scores(self, scores: np.ndarray) -> float:
        """Return NDCG@20 for `scores`, of shape (n_rows, n_columns), which are overwritten."""
        scores[self.train.matrix[self.rows].nonzero()] = -np.inf
        recommended = _ranking.select_top_k(scores, _ranking.TOP_K)
        return metrics.ndcg_at_k(recommended, self.targets, _ranking.TOP_K)

    def evaluate_model(self, model: BiNE) -> float:
        """Return NDCG@20 for a model that has the rows and the columns of `train`."""
        row_ids, column_ids = self.train.row_ids[self.rows], self.train.column_ids
        recommended = model.recommendations(rows=row_ids, n=_ranking.TOP_K)
        targets = Graph(self.targets, row_ids, column_ids, bipartite=True)
        return metrics.ndcg_at_k(recommended, targets, _ranking.TOP_K)

    def decay_by_time(self, half_life: float) -> sparse.csr_array:
        """Return the training matrix with the decayed weight of each pair's latest event."""
        events = self._get_latest_events()
        ages = events["time"].max() - events["time"]
        return self._make_matrix(events, np.exp2(-ages / ages.max() / half_life))

    def generate_queries(self) -> Iterator[sparse.csr_array]:
        """Yield the edges of `rows`, weighted by their order, for each of `QUERY_DECAY_GRID`."""
        events = self._get_latest_events()
        ranks = events.groupby("row")["time"].rank(method="min", ascending=False) - 1
        for half_life in QUERY_DECAY_GRID:
            yield self._make_matrix(events, np.exp2(-ranks / half_life))[self.rows]

    def _get_latest_events(self) -> pd.DataFrame:
        assert self.train.events is not None
        rows, columns, times = self.train.events[:3]
        events = pd.DataFrame({"row": rows, "column": columns, "time": times})
        return events.drop_duplicates(["row", "column"], keep="last")

    def _make_matrix(self, events: pd.DataFrame, weights: pd.Series) -> sparse.csr_array:
        values = np.maximum(weights.to_numpy(np.float32), 1e-12)
        return sparse.csr_array((values, (events["row"], events["column"])), self.train.shape)


def generate_popularity_scores(task: Task) -> Iterator[np.ndarray]:
    """Yield the decayed degrees of the columns, for each half-life."""
    for half_life in POPULARITY_DECAY_GRID:
        yield np.tile(task.decay_by_time(half_life).sum(axis=0), (len(task.rows), 1))


def generate_rp3beta_scores(task: Task) -> Iterator[np.ndarray]:
    """Yield the scores of RP3beta on decayed edges, with recency-weighted queries."""
    degrees = np.maximum((task.train.matrix > 0).sum(axis=0), 1).astype(np.float32)
    queries = list(task.generate_queries())
    for half_life in DECAY_GRID:
        transitions = _ranking.compute_two_hop_transitions(task.decay_by_time(half_life))
        for query in queries:
            scores = (query @ transitions).toarray()
            yield from (scores * degrees**-beta for beta in (0, 0.3, 0.6))


def generate_ease_scores(task: Task) -> Iterator[np.ndarray]:
    """Yield the scores of EASE (Steck, 2019) on decayed edges, with recency-weighted queries.

    It inverts a dense Gram matrix, so it ranks only the most popular columns.
    """
    columns = np.argsort(-(task.train.matrix > 0).sum(axis=0))[:MAX_EASE_COLUMNS]
    queries = [query[:, columns] for query in task.generate_queries()]
    for half_life, penalty in product(DECAY_GRID, EASE_PENALTY_GRID):
        edges = task.decay_by_time(half_life)[:, columns].sqrt()
        gram = (edges.T @ edges).toarray()
        gram[np.diag_indices_from(gram)] += penalty
        precision = linalg.inv(gram, overwrite_a=True)
        weights = precision / -np.diag(precision)
        np.fill_diagonal(weights, 0)
        for query in queries:
            scores = np.full(task.targets.shape, -1e9, dtype=np.float32)
            scores[:, columns] = query @ weights
            yield scores


BASELINES = {
    "Recent popularity": generate_popularity_scores,
    "Decayed RP3beta": generate_rp3beta_scores,
    "Decayed EASE": generate_ease_scores,
}
SPLITS: dict[str, dict[str, Any]] = {
    "future": {"strategy": "time", "test_size": 0.1},
    "next item": {"strategy": "leave_last_out"},
}


def load_event_logs(options: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the table of each selected log, with simultaneous events shuffled."""
    for directory in list_dataset_directories(options, "events"):
        with np.load(directory / "events.npz") as arrays:
            table = pd.DataFrame({name: arrays[name] for name in ("user", "item", "timestamp")})
        yield directory.name, table.sample(frac=1, random_state=0)


def make_graph(table: pd.DataFrame) -> Graph:
    """Return the graph of a table from `load_event_logs`."""
    return Graph.from_edges(table, time="timestamp", bipartite=True)


def measure_cpu_seconds(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    """Return the CPU time of one call."""
    start = time.process_time()
    function(*args, **kwargs)
    return time.process_time() - start


def compare_with_baselines(options: argparse.Namespace) -> None:
    """Print the NDCG of default BiNE and of each baseline, tuned on the test events."""
    print_header("Dataset", "Task", *BASELINES, "BiNE without times", "BiNE")
    for (name, table), split in product(load_event_logs(options), SPLITS):
        task = Task.from_split(make_graph(table), **SPLITS[split])
        row = [max(map(task.evaluate_scores, generate(task))) for generate in BASELINES.values()]
        for half_life in None, "auto":
            models = fit_each_seed(BiNE, task.train, options, half_life=half_life)
            row.append(float(np.mean([task.evaluate_model(model) for model in models])))
        print_row([name, split, *row])


def measure_updates(options: argparse.Namespace) -> None:
    """Print the NDCG after daily updates relative to a fresh fit, and their cost and stability."""
    print_header("Dataset", "NDCG / fresh fit", "Update time / fit time", "Top 10 retained")
    for name, table in load_event_logs(options):
        task = Task.from_split(make_graph(table), **SPLITS["future"])
        assert task.train.events is not None
        days = (task.train.events.times[-1] - table["timestamp"]) // DAY
        initial_graph = make_graph(table[days >= N_DAILY_UPDATES])
        recent = table[days.between(0, N_DAILY_UPDATES - 1)]
        updates = [make_graph(events) for _, events in recent.groupby(-days)]
        first_test_events = table[days < 0].nsmallest(20, "timestamp")
        runs = []
        for model in fit_each_seed(BiNE, initial_graph, options, n_jobs=1):
            fresh_model = copy.copy(model)
            fit_seconds = measure_cpu_seconds(fresh_model.fit, task.train)
            seconds = np.mean([measure_cpu_seconds(model.partial_fit, graph) for graph in updates])
            ratio = task.evaluate_model(model) / task.evaluate_model(fresh_model)
            rows = np.setdiff1d(model.row_ids_, first_test_events["user"])[:MAX_TEST_ROWS]
            before = model.recommendations(rows=rows)
            after = model.partial_fit(make_graph(first_test_events)).recommendations(rows=rows)
            retained = len(before.merge(after, on=["id", "column"])) / len(before)
            runs.append([ratio, seconds / fit_seconds, retained])
        print_row([name, *np.mean(runs, axis=0)])


def time_fits(options: argparse.Namespace) -> None:
    """Print the CPU time on one thread of a fit, and the median of one row's recommendations."""
    print_header("Dataset", "Fit without times, s", "With times / without", "One row, µs")
    for name, table in load_event_logs(options):
        graph, fit_seconds = make_graph(table), []
        for half_life in None, "auto":
            model = BiNE(half_life=half_life, n_jobs=1, random_state=0)
            runs = [measure_cpu_seconds(model.fit, graph) for _ in range(options.seeds)]
            fit_seconds.append(min(runs))
        rows = np.random.default_rng(0).choice(graph.row_ids, 300)
        latency = np.median([measure_cpu_seconds(model.recommendations, rows=row) for row in rows])
        print_row([name, fit_seconds[0], fit_seconds[1] / fit_seconds[0], round(1e6 * latency)])


PARTS = {"compare": compare_with_baselines, "update": measure_updates, "time": time_fits}


def main() -> None:
    parser = make_parser(__doc__, "events")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
