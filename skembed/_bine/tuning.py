"""Tuning of the linear ranker and the "auto" parameters on an internal validation split."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skembed._backend.primitives import Array
from skembed._bine.edges import BipartiteEdges, Edges
from skembed._bine.fold_in import compute_profile_means
from skembed._bine.history import History
from skembed._bine.model import COLUMNS, ROWS
from skembed._bine.objective import Objective
from skembed._bine.paths import build_tables, compute_mean_degree
from skembed._bine.popularity import TrendModel, compute_column_terms
from skembed._bine.popularity_bias import TOP_K, reduce_popularity_bias
from skembed._bine.ranking import Filters, Queries, Scorer
from skembed._bine.score_terms import (
    COLUMN_TERMS,
    DISLIKE_MEAN,
    LATENT_FACTORS,
    MEAN_TERMS,
    N_DEGREES,
    N_REPEAT_TERMS,
    NEIGHBOR_MEAN,
    PATHS,
    POPULARITY,
    RECENT_MEAN,
    SCORE_TERMS,
    TREND,
    LinearRanker,
    RepeatModel,
    make_profile_getter,
)
from skembed._bine.softmax import fit_softmax_regression
from skembed._bine.table_terms import compute_candidate_table_terms
from skembed._bine.validation import ValidationSplit

N_TOP_CANDIDATES = 40
# Without random negatives, a term that only rejects irrelevant columns would get no weight.
N_RANDOM_NEGATIVES = 8
N_REPEAT_CANDIDATES = 60
MAX_REPEAT_QUERIES = 400
N_RETRIEVAL_COMPONENTS = 47  # The principal components that are used to retrieve candidates.

# A row's term weights are interpolated between two sets, linearly in 1 / degree.
HIGH_DEGREE, DEGREE_ONE = 0, 1
# Rows of degree 1 may differ from the queries that simulate them.
MAX_DEGREE_ONE_MEAN_WEIGHT = 0.85

LOG_PENALTY_FACTOR_RANGE = -0.5, 0.6
# Edge weights are ignored completely if that raises the log-likelihood by this much.
DECISIVE_LOG_LIKELIHOOD_GAIN = 6.0


# The vectors of the queries on the device, of shape (n_queries, n_dimensions), keyed by score term.
type TermVectors = dict[int, Array]


class TunedValues(NamedTuple):
    """The results of tuning that a warm start retains."""

    term_weights: np.ndarray
    weight_exponent: float
    trend: TrendModel | None
    repeats: RepeatModel | None


def estimate_regularization(graph: BipartiteEdges) -> float:
    """Return the initial value of `regularization`, which decreases with the mean degree."""
    mean_degree = np.sqrt(np.prod([compute_mean_degree(edges.degrees) for edges in graph.sides]))
    return float(0.5 * mean_degree ** (-1 / 3))


class HoldoutTuner:
    """Tunes parameters by the likelihood of held-out edges under a softmax over candidate columns.

    The candidates are retrieved once, with the tables as they are at construction. Queries without
    a target among their candidates are dropped.

    Parameters
    ----------
    objective : Objective
        Partly trained on the training graph of `split`.
    split : ValidationSplit
    popularity : ndarray of shape (n_columns,)
        The popularity term in the training graph.
    trend : TrendModel or None
        Its counts are those of the training graph. None without times.
    fixed_weights : dict
        The weights of the score terms that are not tuned, keyed by term.
    n_latent_factors : int
        The number of principal components that the output vectors keep.
    has_shared_nodes : bool
        Whether row i and column i are the same node.
    """

    def __init__(
        self,
        objective: Objective,
        split: ValidationSplit,
        popularity: np.ndarray,
        trend: TrendModel | None,
        fixed_weights: dict[int, float],
        n_latent_factors: int,
        has_shared_nodes: bool,
    ) -> None:
        self._objective, self._split = objective, split
        prior = _make_prior(fixed_weights, trend is not None)
        self._prior_means, self._prior_stds, self._bounds = prior
        if trend is not None:
            trend = trend.set_coefficients(trend.coefficients[:-1], popularity)
        self._trend = trend

        uses_tables = fixed_weights.get(PATHS) != 0
        column_mask = (split.queries.count_column_edges() > 0) & uses_tables
        mean_degree = compute_mean_degree(objective.edges[COLUMNS].degrees)
        self._ranker = LinearRanker(
            _tabulate_term_weights(self._prior_means, self._bounds),
            compute_column_terms(popularity, trend),
            build_tables(
                objective.backend,
                objective.graph,
                (column_mask, column_mask),
                mean_degree,
            ),
        )
        variances, components = objective.compute_principal_components()
        self._variances = variances[:n_latent_factors]
        self._components = components[:, :n_latent_factors]
        vectors = self._embed_queries(split.queries)
        filters = Filters()
        if has_shared_nodes:
            filters = filters.exclude_pairs(np.arange(len(split.rows)), split.rows)
        self._all_candidates = candidates = self._retrieve_candidates(vectors, filters)

        selected, self._targets = _normalize_targets(split.targets, candidates)
        self._queries, self._candidates = split.queries.take_rows(selected), candidates[selected]
        rows = objective.backend.to_device(selected)
        self._initial_vectors = {term: values[rows] for term, values in vectors.items()}
        self._fixed_terms = self._compute_fixed_terms(self._queries, self._candidates)

    def estimate_penalty_factor(self) -> float:
        """Return the factor by which to multiply `regularization`. Call it before more training.

        A higher penalty shrinks the minor principal components most. So an extra score term scales
        each component by its standard deviation, and its fitted weight is the log of the factor.
        """
        vectors, terms = self._initial_vectors, self._fixed_terms.copy(order="F")
        scales = np.sqrt(self._variances / self._variances.mean())
        rescaling = self._objective.backend.to_device(
            (self._components * scales) @ self._components.T
        )
        rescaled_factors = vectors[LATENT_FACTORS] @ rescaling
        products = self._compute_dot_products(
            [*vectors.values(), rescaled_factors], self._candidates
        )
        terms[..., list(vectors)], extra_terms = products[..., :-1], products[..., -1:]
        prior_stds = self._prior_stds.copy()
        prior_stds[:, [NEIGHBOR_MEAN, RECENT_MEAN]] = 0  # They favor the leading components too.
        weights, _ = self._fit_term_weights(terms, prior_stds, extra_terms)
        return float(np.exp(np.clip(weights[-1], *LOG_PENALTY_FACTOR_RANGE)))

    def tune_values(self, exponent: float, *, tune_weight_exponent: bool) -> TunedValues:
        """Return the tuned values for the current tables.

        If `tune_weight_exponent`, lower the weight scale's `exponent` if ignoring the edge weights
        raises the likelihood.
        """
        queries, candidates = self._queries, self._candidates
        terms = self._add_vector_terms(self._fixed_terms, self._embed_queries(queries), candidates)
        if self._trend is not None and self._prior_stds[:, TREND].any():
            self._fit_trend(self._trend, terms)
            terms[..., TREND] = self._fixed_terms[..., TREND]
        weights, log_likelihood = self._fit_term_weights(terms, self._prior_stds)
        if tune_weight_exponent and (abs(queries.confidences) != 1).any():
            vectors = self._embed_queries(
                queries._replace(confidences=np.sign(queries.confidences))
            )
            unweighted_terms = self._add_vector_terms(self._fixed_terms, vectors, candidates)
            gain = self._fit_term_weights(unweighted_terms, self._prior_stds)[1] - log_likelihood
            exponent = float(np.clip(1 - gain / DECISIVE_LOG_LIKELIHOOD_GAIN, 0, 1))

        term_weights = _tabulate_term_weights(weights.reshape(2, -1), self._bounds)
        degree_one_weights = term_weights[ROWS, 1]
        degree_one_weights[NEIGHBOR_MEAN] = min(
            degree_one_weights[NEIGHBOR_MEAN], MAX_DEGREE_ONE_MEAN_WEIGHT
        )
        is_selected = (queries.count_edges() == 1) & (candidates[:, TOP_K - 1] >= 0)
        term_weights[ROWS, 1] = reduce_popularity_bias(
            degree_one_weights,
            terms[is_selected],
            candidates[is_selected],
            self._targets[is_selected] > 0,
        )
        if self._split.future_counts is not None and term_weights[ROWS, 1:, TREND].any():
            term_weights[ROWS, 0, COLUMN_TERMS] = self._fit_column_weights(
                self._split.future_counts
            )
        repeats = self._fit_repeats(self._ranker._replace(term_weights=term_weights))
        return TunedValues(term_weights, exponent, self._trend, repeats)

    def _fit_trend(self, trend: TrendModel, terms: np.ndarray) -> None:
        """Fit the coefficients of the trend jointly with the other `terms`, and update its term."""
        popularity, prior_stds = self._ranker.column_terms[:, 0], self._prior_stds.copy()
        prior_stds[:, TREND] = 0
        features = trend.compute_features(popularity)[self._candidates, :-1].astype(np.float32)
        weights, _ = self._fit_term_weights(terms, prior_stds, features)
        coefficients = trend.coefficients[:-1] + weights[prior_stds.size :]
        self._trend = trend.set_coefficients(coefficients, popularity)
        column_terms = compute_column_terms(popularity, self._trend)
        self._ranker = self._ranker._replace(column_terms=column_terms)
        self._fixed_terms[..., COLUMN_TERMS] = column_terms[self._candidates]

    def _fit_column_weights(self, future_counts: np.ndarray) -> np.ndarray:
        """Return the weights of the column terms for a row without edges.

        They predict `future_counts`, of shape (n_columns,), among the columns that have edges.
        """
        has_edges = self._objective.edges[COLUMNS].degrees > 0
        counts, n_events = future_counts[has_edges], future_counts[has_edges].sum()
        if n_events == 0:
            return np.ones(len(COLUMN_TERMS))
        # With one query, n observations are equivalent to a prior that is √n times as wide.
        weights, _ = fit_softmax_regression(
            self._ranker.column_terms[None, has_edges],
            counts[None] / n_events,
            np.ones((1, len(counts)), dtype=bool),
            np.ones(len(COLUMN_TERMS)),
            np.full(len(COLUMN_TERMS), np.sqrt(n_events) / 2),
        )
        return weights

    def _fit_repeats(self, ranker: LinearRanker) -> RepeatModel | None:
        """Fit the repeat terms with the other weights fixed. Return None if no edge recurs."""
        split = self._split
        if self._trend is None or not ranker.get_table_terms():
            return None
        sample = np.arange(
            0, split.n_future_queries, 1 + split.n_future_queries // MAX_REPEAT_QUERIES
        )
        queries, targets, n_queries = (
            split.queries.take_rows(sample),
            split.targets[sample],
            len(sample),
        )
        edges = queries.select_edges()
        if not (targets * edges.as_matrix(edges.confidences)).nnz:
            return None

        # The candidates are the most frequent edges of each query, and its top other columns.
        rows = edges.get_row_indices()
        order = np.lexsort((-edges.times, -edges.counts, rows))
        ranks = np.arange(len(rows)) - edges.indptr[rows]
        is_kept = ranks < N_REPEAT_CANDIDATES
        entries = np.full((n_queries, N_REPEAT_CANDIDATES), -1)
        entries[rows[is_kept], ranks[is_kept]] = order[is_kept]
        known_columns = np.where(entries >= 0, edges.indices[entries], -1)
        candidates = np.hstack([known_columns, self._all_candidates[sample]])

        fixed_terms = self._compute_fixed_terms(queries, candidates)
        terms = self._add_vector_terms(fixed_terms, self._embed_queries(queries), candidates)
        scores = np.einsum("ijk,ik->ij", terms, ranker.get_term_weights(queries.count_edges()))
        repeats = RepeatModel(
            np.zeros(N_REPEAT_TERMS), self._trend.latest_time, self._trend.half_life
        )
        features = np.zeros((*candidates.shape, N_REPEAT_TERMS + 1), dtype=np.float32)
        known = slice(N_REPEAT_CANDIDATES)
        features[:, known, 0] = scores[:, known]
        features[:, known, 1:-1] = repeats.compute_terms(edges, ranker.column_terms)[entries]
        features[..., -1] = scores

        selected, relevances = _normalize_targets(targets, candidates)
        prior_means = np.append(repeats.weights, 1)
        weights, _ = fit_softmax_regression(
            features[selected],
            relevances,
            candidates[selected] >= 0,
            prior_means,
            1 - prior_means,
        )
        return repeats._replace(weights=weights[:-1].astype(np.float32))

    def _embed_queries(self, queries: History) -> TermVectors:
        """Return the vectors of those of `VECTOR_TERMS` that are in use."""
        objective, backend = self._objective, self._objective.backend
        mean_terms = [term for term in MEAN_TERMS if self._prior_means[:, term].any()]
        factors = objective.fold_in(Edges.from_history(backend, queries), ROWS)
        means = compute_profile_means(backend, queries, objective.tables[COLUMNS], mean_terms)
        return {LATENT_FACTORS: backend.unpack_rows(factors[:-1])} | means

    def _retrieve_candidates(self, vectors: TermVectors, filters: Filters) -> np.ndarray:
        """Return each query's top columns under the prior, followed by random negatives.

        `vectors` is the result of `_embed_queries` for all queries. The result has shape
        (n_queries, n_candidates), with −1 for padding.
        """
        objective, ranker, queries = self._objective, self._ranker, self._split.queries
        backend, n_queries = objective.backend, queries.shape[0]
        weights = ranker.get_term_weights(queries.count_edges())
        project = backend.prepare_matmul(self._components[:, :N_RETRIEVAL_COMPONENTS])
        term_weights = backend.to_device(weights[..., None])
        query_factors = sum(values * term_weights[:, term] for term, values in vectors.items())
        query_vectors = np.hstack(
            [backend.to_host(project(query_factors)), weights[:, COLUMN_TERMS]]
        )
        column_table, column_terms = objective.tables[COLUMNS], ranker.column_terms
        column_vectors = np.empty((queries.n_columns, query_vectors.shape[1]), dtype=np.float32)

        def project_chunk(chunk: slice) -> None:
            factors = backend.to_host(project(backend.unpack_rows(column_table[chunk])))
            np.concatenate([factors, column_terms[chunk]], axis=1, out=column_vectors[chunk])

        backend.run_row_chunks(project_chunk, queries.n_columns, len(self._components))
        scorer = Scorer(backend, ranker, column_vectors)
        top_columns, _ = scorer.select_top_columns(
            Queries.from_all_rows(query_vectors, queries), N_TOP_CANDIDATES, filters
        )

        pool = objective.link_loss.negative_sample_pools[COLUMNS, 0]
        negatives = objective.rng.choice(pool, (n_queries, N_RANDOM_NEGATIVES))
        negatives[queries.find_entries(np.arange(n_queries)[:, None], negatives) >= 0] = -1
        return np.hstack([top_columns, negatives])

    def _compute_fixed_terms(self, queries: History, candidates: np.ndarray) -> np.ndarray:
        """Return the terms, of shape (n_queries, n_candidates, n_terms), with zero vector terms."""
        ranker, get_profile = self._ranker, make_profile_getter(queries)
        terms = np.zeros((*candidates.shape, len(SCORE_TERMS)), dtype=np.float32, order="F")
        terms[..., COLUMN_TERMS] = ranker.column_terms[candidates]
        for term in ranker.get_table_terms():
            profiles = get_profile(SCORE_TERMS[term].profile)
            table = ranker.tables[SCORE_TERMS[term].table]
            terms[..., term] = compute_candidate_table_terms(
                self._objective.backend, profiles, table, candidates
            )
        return terms

    def _add_vector_terms(
        self, fixed_terms: np.ndarray, vectors: TermVectors, candidates: np.ndarray
    ) -> np.ndarray:
        """Return a copy of `fixed_terms` with the terms of `vectors`, from `_embed_queries`."""
        terms = fixed_terms.copy(order="F")
        terms[..., list(vectors)] = self._compute_dot_products(list(vectors.values()), candidates)
        return terms

    def _compute_dot_products(self, vectors: list[Array], candidates: np.ndarray) -> np.ndarray:
        """Multiply each of the (n_queries, n_dimensions) `vectors` with the candidates' vectors.

        The products are taken in the span of the principal components. The result has shape
        (n_queries, n_candidates, n_vectors).
        """
        backend, table = self._objective.backend, self._objective.tables[COLUMNS]
        projection, columns = backend.to_device((self._components @ self._components.T, candidates))
        products = backend.xp.empty((*candidates.shape, len(vectors)), dtype=np.float32)

        def multiply_chunk(chunk: slice) -> None:
            factors = backend.unpack_rows(table[columns[chunk].ravel()])
            queries = backend.xp.stack([values[chunk] @ projection for values in vectors], axis=2)
            products[chunk] = factors.reshape(len(queries), -1, len(projection)) @ queries

        backend.run_row_chunks(
            multiply_chunk, len(candidates), candidates.shape[1] * len(projection)
        )
        return backend.to_host(products)

    def _fit_term_weights(
        self, terms: np.ndarray, prior_stds: np.ndarray, extra_terms: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """Return the maximum a posteriori weights of `terms`, and their log-likelihood.

        `prior_stds` has shape (2, n_terms). The weights are those for high degrees, those for
        degree 1, and then one for each of `extra_terms`, which have a standard normal prior.
        """
        coefficients = _compute_interpolation_coefficients(self._queries.count_edges()).T
        extra_terms = terms[..., :0] if extra_terms is None else extra_terms
        n_extra_terms = extra_terms.shape[2]
        means = np.append(self._prior_means, np.zeros(n_extra_terms))
        stds = np.append(prior_stds, np.ones(n_extra_terms))
        # Only the weights that have an effect are passed to the regression.
        is_used = terms.any(axis=(0, 1)) & ((self._prior_means != 0) | (prior_stds > 0))
        weight_sets, used_terms = is_used.nonzero()
        features = terms.T[used_terms] * coefficients[weight_sets, None]
        used = np.flatnonzero(np.append(is_used, np.ones(n_extra_terms)))
        means[used], log_likelihood = fit_softmax_regression(
            np.concatenate([features, extra_terms.T]).T,
            self._targets,
            self._candidates >= 0,
            means[used],
            stds[used],
        )
        return means, log_likelihood


def _make_prior(fixed_weights: dict[int, float], has_times: bool) -> tuple[np.ndarray, ...]:
    """Return the prior means, standard deviations and bounds, each of shape (2, n_terms).

    The terms in `fixed_weights` have zero variance.
    """
    priors = [term.temporal_prior if has_times else term.prior for term in SCORE_TERMS]
    arrays = [(prior.means, prior.stds, (prior.minimum, prior.maximum)) for prior in priors]
    means, stds, bounds = np.array(arrays, dtype=np.float64).transpose(1, 2, 0)
    if fixed_weights.get(POPULARITY) == 0:  # The path term is then the only proxy for popularity.
        means[DEGREE_ONE, PATHS] = means[HIGH_DEGREE, PATHS]
        stds[DEGREE_ONE, PATHS] = stds[HIGH_DEGREE, PATHS]
    for term, weight in fixed_weights.items():
        means[:, term] = weight
        stds[:, term] = 0
    return means, stds, bounds


def _normalize_targets(
    targets: sparse.csr_array, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the queries that have a target among `candidates`, and their target distributions."""
    history = History.from_matrix(targets)
    entries = history.find_entries(np.arange(len(candidates))[:, None], candidates)
    relevances = np.append(history.weights, 0)[entries]
    selected = np.flatnonzero(relevances.any(axis=1))
    return selected, relevances[selected] / relevances[selected].sum(axis=1, keepdims=True)


def _compute_interpolation_coefficients(degrees: np.ndarray) -> np.ndarray:
    """Return the coefficients of the two sets of weights, of shape (n, 2), for `degrees` >= 1."""
    return np.column_stack([1 - 1 / degrees, 1 / degrees]).astype(np.float32)


def _tabulate_term_weights(weights: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return `LinearRanker.term_weights` for the two sets of `weights`, of shape (2, n_terms).

    Columns, and rows without edges, have unit weights for the latent factors and the column terms.
    """
    table = np.zeros((2, N_DEGREES, len(SCORE_TERMS)), dtype=np.float32)
    table[..., [LATENT_FACTORS, *COLUMN_TERMS]] = 1
    coefficients = _compute_interpolation_coefficients(np.arange(1, N_DEGREES))
    table[ROWS, 1:] = np.clip(coefficients @ weights, *bounds)
    table[ROWS, 0, DISLIKE_MEAN] = table[ROWS, 1, DISLIKE_MEAN]
    return table
