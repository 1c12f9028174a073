"""The edges of a row that contribute most to the score of a column."""

import numpy as np
from scipy import sparse

from skembed._bine.fold_in import embed_rows
from skembed._bine.history import History
from skembed._bine.model import ROWS, BiNEModel
from skembed._bine.ranking import Queries, Scorer
from skembed._bine.score_terms import POPULARITY, TREND


def select_top_contributions(
    scorer: Scorer, model: BiNEModel, edges: sparse.csr_array, columns: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `n` edges in row i of `edges` that contribute most to `columns[i]`.

    `edges` holds positive confidence weights, of shape (n_pairs, n_columns). An edge's contribution
    is the score of a row with only that edge, minus the column terms, times its confidence weight.
    The results are the column indices and the values of the positive contributions, of shape
    (n_pairs, at most n), padded with −1 and 0.
    """
    n_pairs, n_columns = edges.shape
    sources, source_indices = np.unique(edges.indices, return_inverse=True)
    single_edges = History.from_matrix(sparse.eye_array(n_columns, format="csr")[sources])
    vectors = embed_rows(scorer.backend, model, single_edges)
    column_term_weights = model.ranker.get_term_weights(1)[[POPULARITY, TREND]]
    vectors -= column_term_weights @ model.projections[ROWS, [-3, -1]]
    pairs = np.repeat(np.arange(n_pairs, dtype=np.int64), np.diff(edges.indptr))
    queries = Queries(vectors, single_edges, source_indices)
    contributions = scorer.compute_pair_scores(queries, columns[pairs]) * edges.data

    # Sort by pair, then by descending contribution. Positive floats have the same order as their
    # bit patterns, which allows a single integer key: much faster than `np.lexsort`.
    sort_keys = (pairs << 32) - np.maximum(contributions.view(np.int32), 0)
    order = np.argsort(sort_keys, kind="stable")
    ranks = np.arange(edges.nnz) - edges.indptr[pairs]
    is_selected = (ranks < n) & (contributions[order] > 0)
    top_indices = np.full((n_pairs, min(n, len(sources))), -1)
    top_contributions = np.zeros(top_indices.shape, dtype=np.float32)
    output_indices = pairs[is_selected], ranks[is_selected]
    top_indices[output_indices] = edges.indices[order[is_selected]]
    top_contributions[output_indices] = contributions[order[is_selected]]
    return top_indices, top_contributions
