"""The inverted index with which a fitted BiNE ranks the rows for a column."""

from typing import NamedTuple, Self

import numpy as np

from skembed._backend.primitives import Backend
from skembed._bine.history import History
from skembed._bine.score_terms import SCORE_TERMS, LinearRanker, make_profile_getter
from skembed._bine.sparse_ops import transpose_graph
from skembed._graph.csr import CsrArrays, reduce_rows


class TransposedTerm(NamedTuple):
    """A table term, whose value for all pairs is `scales * sqrt(sources @ rows)`."""

    sources: CsrArrays  # (n_columns, n_columns): the transposed table.
    rows: CsrArrays  # (n_columns, n_rows): the transposed profiles.
    scales: np.ndarray  # (n_rows,)


class RowIndex(NamedTuple):
    """The graph and the table terms, by column. All arrays are on the host."""

    column_history: History
    table_terms: list[TransposedTerm]

    @classmethod
    def build(cls, host: Backend, ranker: LinearRanker, history: History) -> Self:
        """Transpose `history` and the tables of `ranker`."""

        def transpose_arrays(arrays: CsrArrays) -> CsrArrays:
            return transpose_graph(host, host.to_device(arrays), history.n_columns)

        get_profile, tables = (
            make_profile_getter(history),
            list(map(transpose_arrays, ranker.tables)),
        )
        degrees, table_terms = history.count_edges(), []
        for term in ranker.get_table_terms():
            profiles = get_profile(SCORE_TERMS[term].profile)
            totals = reduce_rows(np.add, profiles.data, profiles.indptr) + np.float32(1e-30)
            scales = ranker.get_term_weights(degrees)[:, term] / np.sqrt(totals)
            table = tables[SCORE_TERMS[term].table]
            table_terms.append(TransposedTerm(table, transpose_arrays(profiles), scales))
        return cls(history.transpose(), table_terms)
