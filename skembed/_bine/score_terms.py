"""The terms of a link score, and the linear ranker that sums them.

A *profile* weights the entries of a row's history. A term applies an *operator* to a profile:

- A vector term is the dot product of a column's latent factors with a vector of the row.
- A column term is a value of the column alone.
- A table term is the square root of the profile's product with a sparse transition table.

The output vectors hold the vector terms and the column terms.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from skembed._bine.history import History, check_csr_structure
from skembed._graph.csr import CsrArrays
from skembed._utils.records import check_array, check_field

N_DEGREES = 1024  # The length of the tables that are indexed by degree.
RECENCY_HALF_LIFE = 2  # In edges.
MAX_RECENCY_RANK = 10
# The indices of the transition tables in `LinearRanker.tables`.
PATH_TABLE, SEQUENCE_TABLE = 0, 1
N_REPEAT_TERMS = 6


class Profile(Enum):
    """A weighting of a row's entries."""

    EDGES = auto()  # Every edge, by its confidence weight.
    DISLIKES = auto()
    RECENT = auto()  # The latest edges, with weights that decay by their order.
    LATEST = auto()  # The edges that share the latest time.


class Operator(Enum):
    """The way in which a term's value is computed."""

    FOLD_IN = auto()  # A vector term: the row's latent factors.
    MEAN = auto()  # A vector term: the profile's mean of the columns' latent factors.
    COLUMN = auto()
    TABLE = auto()


class Prior(NamedTuple):
    """The Gaussian prior of a term's weight. Each pair is (at infinite degree, at degree 1)."""

    means: tuple[float, float]
    stds: tuple[float, float] = 0.8, 0.8
    minimum: float = -np.inf  # The fitted weights are clipped to this range.
    maximum: float = np.inf


class ScoreTerm(NamedTuple):
    """The definition of a term."""

    operator: Operator
    prior: Prior  # For a graph without times.
    temporal_prior: Prior
    profile: Profile = Profile.EDGES
    table: int = PATH_TABLE


UNUSED = Prior((0, 0), (0, 0))
# Users tend to dislike columns of the kinds that they like, so the likelihood alone would give
# dislikes a positive weight.
DISLIKE_PRIOR = Prior((-0.5, -0.5), maximum=-0.25)
# Without times, rows of degree 1 cannot be validated. Their popularity has its full weight, and
# their path term has none, because it is mostly noise.
SCORE_TERMS = (
    # The minimum retains the latent factors in the output vectors.
    ScoreTerm(Operator.FOLD_IN, Prior((1, 0.5), minimum=0.3), Prior((0.7, 0.4), minimum=0.3)),
    ScoreTerm(Operator.COLUMN, Prior((0.5, 1), (0.8, 0), minimum=0), Prior((0.5, 0.8), minimum=0)),
    ScoreTerm(Operator.TABLE, Prior((2.2, 0), (0.8, 0), minimum=0), Prior((0.7, 0))),
    ScoreTerm(Operator.MEAN, Prior((0, 0.7)), Prior((0, 0.2))),
    ScoreTerm(Operator.MEAN, DISLIKE_PRIOR, DISLIKE_PRIOR, Profile.DISLIKES),
    ScoreTerm(Operator.COLUMN, UNUSED, Prior((1, 1), (0.4, 0.4))),
    ScoreTerm(Operator.MEAN, UNUSED, Prior((0.4, 0)), Profile.RECENT),
    ScoreTerm(Operator.TABLE, UNUSED, Prior((1, 0.3), (2, 0.8)), Profile.RECENT, SEQUENCE_TABLE),
    ScoreTerm(Operator.TABLE, UNUSED, Prior((0.7, 0.2), (2, 0.8)), Profile.LATEST, SEQUENCE_TABLE),
)
(
    LATENT_FACTORS,
    POPULARITY,
    PATHS,
    NEIGHBOR_MEAN,
    DISLIKE_MEAN,
    TREND,
    RECENT_MEAN,
    RECENT_TRANSITIONS,
    LATEST_TRANSITIONS,
) = range(len(SCORE_TERMS))


def find_terms(*operators: Operator) -> list[int]:
    """Return the indices of the terms that have one of `operators`."""
    return [index for index, term in enumerate(SCORE_TERMS) if term.operator in operators]


VECTOR_TERMS = find_terms(Operator.FOLD_IN, Operator.MEAN)
MEAN_TERMS = find_terms(Operator.MEAN)
COLUMN_TERMS = find_terms(Operator.COLUMN)
TABLE_TERMS = find_terms(Operator.TABLE)


def make_profile_getter(history: History) -> Callable[[Profile], CsrArrays]:
    """Return a function that computes profiles of the rows of `history`, with positive weights."""
    edges, recency_ranks = history.select_edges(), None

    def get_profile(profile: Profile) -> CsrArrays:
        nonlocal recency_ranks
        if profile is Profile.EDGES:
            return CsrArrays(edges.indptr, edges.indices, edges.confidences)
        if profile is Profile.DISLIKES:
            return _select_positive(history, -history.confidences)
        if recency_ranks is None:
            recency_ranks = edges.compute_recency_ranks()
        max_rank = 0 if profile is Profile.LATEST else MAX_RECENCY_RANK
        decays = np.exp2(recency_ranks / -RECENCY_HALF_LIFE).astype(np.float32)
        return _select_positive(edges, decays * (recency_ranks <= max_rank))

    return get_profile


def compute_mean_scales(profile: Profile, history: History, arrays: CsrArrays) -> np.ndarray:
    """Return the factor of each row's mean over `arrays`, its `profile` in `history`.

    The mean of the dislikes is scaled by the square root of their fraction of the row's entries.
    """
    if profile is not Profile.DISLIKES:
        return np.ones(history.shape[0], dtype=np.float32)
    fractions = np.diff(arrays.indptr) / np.maximum(np.diff(history.indptr), 1)
    return np.sqrt(fractions).astype(np.float32)


def _select_positive(history: History, values: np.ndarray) -> CsrArrays:
    entries = (values > 0).nonzero()[0]
    return CsrArrays(
        entries.searchsorted(history.indptr), history.indices[entries], values[entries]
    )


class RepeatModel(NamedTuple):
    """The terms that are added to the score of a row's own edge, for repeated events."""

    # Of the score, the constant 1, the log count, the log age, the popularity and the trend.
    weights: np.ndarray  # (N_REPEAT_TERMS,)
    latest_time: float
    time_unit: float

    def compute_terms(self, edges: History, column_terms: np.ndarray) -> np.ndarray:
        """Return the terms other than the score, of shape (n_entries, N_REPEAT_TERMS − 1)."""
        terms = np.zeros((len(edges.indices), N_REPEAT_TERMS - 1), dtype=np.float32)
        terms[:, 0] = 1
        if len(edges.times):
            terms[:, 1] = np.log(np.maximum(edges.counts, 1))
            terms[:, 2] = np.log1p(np.maximum(self.latest_time - edges.times, 0) / self.time_unit)
        terms[:, 3:] = column_terms[edges.indices]
        return terms


class LinearRanker(NamedTuple):
    """The fitted weights of `SCORE_TERMS`, and the data of the column terms and the table terms."""

    # Indexed by side, degree and term. The last degree applies to all higher degrees.
    term_weights: np.ndarray  # (2, n_degrees, n_terms)
    column_terms: np.ndarray  # (n_columns, 2)
    tables: tuple[CsrArrays, ...]  # Transition probabilities in percent: (n_columns, n_columns).
    repeats: RepeatModel | None = None

    def get_term_weights(self, degrees: np.ndarray | int, side: int = 0) -> np.ndarray:
        """Return the terms' weights for `degrees`, of shape (*degrees.shape, n_terms)."""
        return self.term_weights[side, np.minimum(degrees, self.term_weights.shape[1] - 1)]

    def get_table_terms(self) -> list[int]:
        """Return the indices of the table terms whose table has entries."""
        return [term for term in TABLE_TERMS if len(self.tables[SCORE_TERMS[term].table].indices)]

    def find_used_tables(self) -> list[bool]:
        """Return whether a term with a nonzero weight reads each of the tables."""
        terms = [term for term in TABLE_TERMS if self.term_weights[..., term].any()]
        tables = {SCORE_TERMS[term].table for term in terms}
        return [table in tables for table in (PATH_TABLE, SEQUENCE_TABLE)]

    def compute_repeat_scores(self, edges: History) -> tuple[np.float32, np.ndarray]:
        """Return `scale` and `offsets`: the score s of edge i becomes scale * s + offsets[i]."""
        assert self.repeats is not None
        weights = self.repeats.weights
        terms = self.repeats.compute_terms(edges, self.column_terms)
        return np.float32(1 + weights[0]), (terms * weights[1:]).sum(axis=1)

    def check_fields(self, n_columns: int) -> None:
        """Raise a ValueError if a field has an invalid dtype, shape or index."""
        n_degrees = max(self.term_weights.size // (2 * len(SCORE_TERMS)), 1)
        check_array("term_weights", self.term_weights, np.float32, 2, n_degrees, len(SCORE_TERMS))
        check_array("column_terms", self.column_terms, np.float32, n_columns, 2)
        check_field("tables", len(self.tables) == 2)
        for table in self.tables:
            n_entries = check_csr_structure("tables", *table[:2], n_columns, n_columns)
            check_array("tables.data", table.data, np.float32, n_entries)
        if self.repeats is not None:
            check_array("repeats.weights", self.repeats.weights, np.float32, N_REPEAT_TERMS)
            check_field("repeats.time_unit", self.repeats.time_unit > 0)
