"""The score terms that depend only on the column: its popularity and its trend."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skembed._backend import CpuBackend
from skembed._backend.primitives import Backend
from skembed._bine.sparse_ops import multiply_vector
from skembed._graph.csr import CsrArrays
from skembed._utils.records import check_array, check_field

LOW_DEGREE_BOOST = 16.0
PSEUDOCOUNT = 0.5
# With half_life="auto", the half-lives are the ages of these fractions of the latest events.
HALF_LIFE_QUANTILES = 1 / 256, 1 / 64, 1 / 16, 1 / 4
PRIOR_RECENCY_WEIGHT = 0.6  # The sum of the initial coefficients of the decayed counts.


def compute_device_popularity(
    backend: Backend, column_edges: CsrArrays, row_degrees: np.ndarray, low_degree_boost: float
) -> np.ndarray:
    """Return the log strength of each column, with edges from low-degree rows upweighted.

    `column_edges` has shape (n_queries, n_rows), and `row_degrees` has shape (n_rows,). An edge
    from a row of degree d counts in proportion to 1 + low_degree_boost / d².
    """
    degrees = backend.to_device(row_degrees).astype(np.float64)
    row_weights = 1 + low_degree_boost / backend.xp.maximum(degrees * degrees, 1)
    row_weights /= (row_weights * degrees).sum() / degrees.sum()
    strengths = multiply_vector(backend, backend.to_device(column_edges), row_weights)
    return np.log(backend.to_host(strengths) + PSEUDOCOUNT).astype(np.float32)


def compute_popularity(
    column_edges: sparse.csr_array, row_degrees: np.ndarray, low_degree_boost: float
) -> np.ndarray:
    """Return `compute_device_popularity` for a matrix of confidence weights on the host."""
    arrays = CsrArrays(
        column_edges.indptr.astype(np.int64),
        column_edges.indices.astype(np.int32),
        column_edges.data.astype(np.float32),
    )
    return compute_device_popularity(CpuBackend(1), arrays, row_degrees, low_degree_boost)


def choose_half_lives(event_times: np.ndarray) -> np.ndarray:
    """Return positive half-lives that cover the time scales of a non-empty event log."""
    ages = event_times.max() - event_times
    resolution = ages[ages > 0].min() if ages.any() else 1.0
    return np.maximum(np.quantile(ages, HALF_LIFE_QUANTILES), resolution)


class TrendModel(NamedTuple):
    """A linear model of how much a column's recent edges add to its popularity."""

    half_lives: np.ndarray  # (n_half_lives,), in seconds.
    coefficients: np.ndarray  # (n_half_lives + 2,): see `compute_features`.
    latest_time: float
    decayed_counts: np.ndarray  # (n_columns, n_half_lives)
    ages: np.ndarray  # (n_columns,): the age of the column's oldest edge, or −1 if it has none.

    @classmethod
    def from_half_lives(cls, half_lives: np.ndarray) -> Self:
        """Return a model without columns, which gives all half-lives the same coefficient."""
        coefficients = np.zeros(len(half_lives) + 2)
        coefficients[:-2] = PRIOR_RECENCY_WEIGHT / len(half_lives)
        return cls(half_lives, coefficients, 0.0, np.empty((0, len(half_lives))), np.empty(0))

    @property
    def half_life(self) -> float:
        """The half-life with the largest coefficient."""
        return float(self.half_lives[self.coefficients[:-2].argmax()])

    def count_edges(
        self, columns: np.ndarray, times: np.ndarray, n_columns: int, latest_time: float
    ) -> Self:
        """Return the model with the counts of the edges that have these `columns` and `times`."""
        edge_ages = np.maximum(latest_time - times, 0)
        counts = [
            np.bincount(columns, np.exp2(np.maximum(edge_ages / -half_life, -100)), n_columns)
            for half_life in self.half_lives
        ]
        ages = np.full(n_columns, -1.0)
        np.maximum.at(ages, columns, edge_ages)
        return self._replace(
            latest_time=float(latest_time),
            decayed_counts=np.column_stack(counts).astype(np.float64),
            ages=ages,
        )

    def replace_edges(self, removed: Self, added: Self) -> Self:
        """Return the model at the time of `added`, which like `removed` may have more columns."""
        elapsed, n_columns = added.latest_time - self.latest_time, len(self.ages)
        counts, ages = added.decayed_counts - removed.decayed_counts, added.ages.copy()
        counts[:n_columns] += self.decayed_counts * np.exp2(-elapsed / self.half_lives)
        ages[:n_columns] = np.maximum(ages[:n_columns], self.ages + elapsed * (self.ages >= 0))
        return added._replace(decayed_counts=np.maximum(counts, 0), ages=ages)

    def set_coefficients(self, coefficients: np.ndarray, popularity: np.ndarray) -> Self:
        """Return the model with `coefficients`, and with an intercept that centers the trends."""
        features = self.compute_features(popularity)[self.ages >= 0, :-1]
        return self._replace(
            coefficients=np.append(coefficients, -np.mean(features @ coefficients))
        )

    def compute_trends(self, popularity: np.ndarray) -> np.ndarray:
        """Return the trend of each column, which is 0 for a column without edges."""
        trends = (self.compute_features(popularity) * self.coefficients).sum(axis=1)
        return np.where(self.ages >= 0, trends, 0).astype(np.float32)

    def check_fields(self, n_columns: int) -> None:
        """Raise a ValueError if a field has an invalid dtype, shape or value."""
        n_half_lives = self.half_lives.size
        check_array("half_lives", self.half_lives, np.float64, n_half_lives)
        check_field("half_lives", n_half_lives > 0 and self.half_lives.min() > 0)
        check_array("trend.coefficients", self.coefficients, np.float64, n_half_lives + 2)
        check_array("decayed_counts", self.decayed_counts, np.float64, n_columns, n_half_lives)
        check_array("ages", self.ages, np.float64, n_columns)

    def compute_features(self, popularity: np.ndarray) -> np.ndarray:
        """Return each column's log decayed counts minus its `popularity`, its log age, and 1."""
        log_ages = np.log1p(np.maximum(self.ages, 0) / self.half_lives.min())
        log_counts = np.log(self.decayed_counts + PSEUDOCOUNT)
        return np.column_stack(
            [log_counts - popularity[:, None], log_ages, np.ones(len(popularity))]
        )


def compute_column_terms(popularity: np.ndarray, trend: TrendModel | None) -> np.ndarray:
    """Return the popularity and the trend of each column, of shape (n_columns, 2)."""
    trends = np.zeros_like(popularity) if trend is None else trend.compute_trends(popularity)
    return np.column_stack([popularity, trends])
