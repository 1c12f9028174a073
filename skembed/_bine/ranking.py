"""Link scores and top-k selection, computed in chunks of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skembed._backend.primitives import Array, Backend
from skembed._backend.ranking import RANKING_CHUNK_FACTOR, get_cached_matmul
from skembed._bine.history import History, take_csr_rows
from skembed._bine.row_index import RowIndex
from skembed._bine.score_terms import SCORE_TERMS, LinearRanker, make_profile_getter
from skembed._bine.table_terms import add_table_term, compute_pair_table_terms
from skembed._graph.csr import reduce_rows
from skembed._utils.array_cache import get_cached


class Queries(NamedTuple):
    """The rows to score."""

    vectors: np.ndarray  # (n_rows, n_components)
    history: History  # (n_rows, n_columns)
    rows: np.ndarray  # (n_queries,): indices into `vectors` and `history`.

    @classmethod
    def from_all_rows(cls, vectors: np.ndarray, history: History) -> "Queries":
        """Return one query per row."""
        return cls(vectors, history, np.arange(len(vectors)))


class Filters(NamedTuple):
    """The candidates that a ranking excludes. Dislikes are always excluded."""

    keep_known: bool = False  # Whether to rank the pairs that are edges.
    excluded_mask: np.ndarray | None = None  # (n_candidates,), for all queries.
    # The query indices and the candidate indices of single pairs, sorted by query.
    excluded_pairs: tuple[np.ndarray, np.ndarray] | None = None

    def exclude_pairs(self, queries: np.ndarray, candidates: np.ndarray) -> "Filters":
        """Return filters that also exclude the given pairs, apart from those with an index −1."""
        if self.excluded_pairs is not None:
            queries = np.append(self.excluded_pairs[0], queries)
            candidates = np.append(self.excluded_pairs[1], candidates)
        order = np.argsort(queries)
        order = order[(queries[order] >= 0) & (candidates[order] >= 0)]
        return self._replace(excluded_pairs=(queries[order], candidates[order]))


class Scorer(NamedTuple):
    """Scores a link as the dot product of its vectors, plus the table terms and repeat terms."""

    backend: Backend
    ranker: LinearRanker
    column_vectors: np.ndarray  # (n_columns, n_components)

    def compute_scores(self, queries: Queries) -> np.ndarray:
        """Return all scores, of shape (n_queries, n_columns)."""
        scores = np.empty((len(queries.rows), len(self.column_vectors)), dtype=np.float32)

        def store_chunk(chunk: slice, history: History, chunk_scores: Array) -> None:
            self._add_repeat_terms(history, chunk_scores)
            self.backend.copy_to_host(chunk_scores, scores[chunk])

        self._score_chunks(queries, store_chunk)
        return scores

    def select_top_columns(
        self, queries: Queries, n: int, filters: Filters
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and scores of each query's top columns, of shape (n_queries, n).

        Results are padded with −1 and −∞.
        """
        selection = _TopSelection(self.backend, len(queries.rows), n, filters)

        def select_in_chunk(chunk: slice, history: History, scores: Array) -> None:
            if filters.keep_known:
                self._add_repeat_terms(history, scores)
                history = history.select_entries(history.confidences <= 0)
            selection.add_chunk(chunk, scores, history.get_row_indices(), history.indices)

        self._score_chunks(queries, select_in_chunk)
        return selection.indices, selection.scores

    def select_top_rows(
        self,
        row_vectors: np.ndarray,
        history: History,
        columns: np.ndarray,
        n: int,
        filters: Filters,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and scores of the top rows for each of `columns`.

        Both results have shape (len(columns), n). The first call for read-only `row_vectors` takes
        O(n_entries) time to build an index, so `row_vectors` must determine `history`.
        """
        backend, ranker = self.backend, self.ranker
        selection = _TopSelection(backend, len(columns), n, filters)
        multiply_by_rows = get_cached_matmul(backend, row_vectors)
        index = get_cached(
            row_vectors, "row_index", lambda: RowIndex.build(backend.host, ranker, history)
        )
        table_terms = [
            (term.sources, *backend.to_device((term.rows, term.scales)))
            for term in index.table_terms
        ]

        def select_in_chunk(chunk: slice) -> None:
            targets = columns[chunk]
            scores = multiply_by_rows(backend.to_device(self.column_vectors[targets]))
            for sources, rows, scales in table_terms:
                profiles = take_csr_rows(sources, targets)
                # These weights cancel the division by each profile's total weight.
                weights = np.sqrt(reduce_rows(np.add, profiles.data, profiles.indptr))
                values = backend.xp.zeros(scores.shape, dtype=np.float32)
                add_table_term(backend, profiles, rows, weights, values)
                values *= scales
                scores += values
            known = index.column_history.take_rows(targets)
            if filters.keep_known:
                if ranker.repeats is not None:
                    edges = known.select_edges()
                    queries = edges.get_row_indices()
                    scale, offsets = ranker.compute_repeat_scores(
                        edges._replace(indices=targets[queries])
                    )
                    pairs = backend.to_device((queries, edges.indices))
                    scores[pairs] = scores[pairs] * scale + backend.to_device(offsets)
                known = known.select_entries(known.confidences <= 0)
            selection.add_chunk(chunk, scores, known.get_row_indices(), known.indices)

        cost_per_column = len(row_vectors) // RANKING_CHUNK_FACTOR + 1
        backend.run_row_chunks(select_in_chunk, len(columns), cost_per_column)
        return selection.indices, selection.scores

    def compute_pair_scores(self, queries: Queries, columns: np.ndarray) -> np.ndarray:
        """Return the score of query i with `columns[i]`. `columns` has shape (n_queries,)."""
        ranker, scores = self.ranker, np.empty(len(columns), dtype=np.float32)
        host, order = self.backend.host, np.argsort(queries.rows)

        def score_chunk(chunk: slice) -> None:
            pairs = order[chunk]
            rows, pair_rows = np.unique(queries.rows[pairs], return_inverse=True)
            history, pair_columns = queries.history.take_rows(rows), columns[pairs]
            values = np.einsum(
                "ij,ij->i", queries.vectors[rows[pair_rows]], self.column_vectors[pair_columns]
            )
            get_profile = make_profile_getter(history)
            weights = ranker.get_term_weights(history.count_edges())
            pair_indptr = pair_rows.searchsorted(np.arange(len(rows) + 1))
            for term in ranker.get_table_terms():
                profiles = get_profile(SCORE_TERMS[term].profile)
                table = ranker.tables[SCORE_TERMS[term].table]
                term_values = compute_pair_table_terms(profiles, table, pair_indptr, pair_columns)
                values += weights[pair_rows, term] * term_values
            if ranker.repeats is not None:
                edges = history.select_edges()
                scale, offsets = ranker.compute_repeat_scores(edges)
                entries = edges.find_entries(pair_rows, pair_columns)
                is_edge = entries >= 0
                values[is_edge] = values[is_edge] * scale + offsets[entries[is_edge]]
            scores[pairs] = values

        host.run_row_chunks(score_chunk, len(columns), self.column_vectors.shape[1])
        return scores

    def _score_chunks(
        self, queries: Queries, callback: Callable[[slice, History, Array], None]
    ) -> None:
        """Call `callback` with each slice of the queries, its history and its scores.

        The scores are on the device, have shape (chunk_size, n_columns), and exclude the repeat
        terms. Chunks may be processed concurrently.
        """
        backend, ranker = self.backend, self.ranker
        multiply_by_columns = get_cached_matmul(backend, self.column_vectors)
        tables = {
            term: backend.to_device(ranker.tables[SCORE_TERMS[term].table])
            for term in ranker.get_table_terms()
        }

        def score_chunk(chunk: slice) -> None:
            rows = queries.rows[chunk]
            history = queries.history.take_rows(rows)
            scores = multiply_by_columns(backend.to_device(queries.vectors[rows]))
            # The kernel needs a contiguous array, and `scores` may be a view of a padded one.
            padded_scores = scores if scores.base is None else scores.base
            get_profile = make_profile_getter(history)
            weights = ranker.get_term_weights(history.count_edges())
            for term, table in tables.items():
                profiles = get_profile(SCORE_TERMS[term].profile)
                add_table_term(backend, profiles, table, weights[:, term], padded_scores)
            callback(chunk, history, scores)

        cost_per_row = len(self.column_vectors) // RANKING_CHUNK_FACTOR + 1
        backend.run_row_chunks(score_chunk, len(queries.rows), cost_per_row)

    def _add_repeat_terms(self, history: History, scores: Array) -> None:
        """Update the scores of the edges of `history`, whose rows are those of `scores`."""
        if self.ranker.repeats is not None:
            edges = history.select_edges()
            scale, offsets = self.ranker.compute_repeat_scores(edges)
            pairs = self.backend.to_device((edges.get_row_indices(), edges.indices))
            scores[pairs] = scores[pairs] * scale + self.backend.to_device(offsets)


class _TopSelection:
    """Collects the `n` top eligible candidates of each query, one chunk of queries at a time."""

    def __init__(self, backend: Backend, n_queries: int, n: int, filters: Filters) -> None:
        self._backend, self._excluded_pairs = backend, filters.excluded_pairs
        self._penalties = None
        if filters.excluded_mask is not None:
            penalties = np.where(filters.excluded_mask, np.float32(-np.inf), np.float32(0))
            self._penalties = backend.to_device(penalties)
        self.indices = np.full((n_queries, n), -1, dtype=np.int64)
        self.scores = np.full((n_queries, n), -np.inf, dtype=np.float32)

    def add_chunk(
        self, chunk: slice, scores: Array, rows: np.ndarray, candidates: np.ndarray
    ) -> None:
        """Select from `scores`, which is overwritten, excluding (`rows[i]`, `candidates[i]`)."""
        backend, n_selected = self._backend, min(self.indices.shape[1], scores.shape[1])
        if self._excluded_pairs is not None:
            pair_queries, pair_candidates = self._excluded_pairs
            pairs = slice(*pair_queries.searchsorted([chunk.start, chunk.stop]))
            rows = np.append(rows, pair_queries[pairs] - chunk.start)
            candidates = np.append(candidates, pair_candidates[pairs])
        scores[backend.to_device(rows), backend.to_device(candidates)] = -np.inf
        if self._penalties is not None:
            scores += self._penalties
        top_indices, top_scores = backend.select_top_k(scores, n_selected)
        self.indices[chunk, :n_selected] = backend.to_host(top_indices)
        self.scores[chunk, :n_selected] = backend.to_host(top_scores)
