"""Matrix Market files."""

import io
import re

import numpy as np
import scipy.io

from skembed._graph.graph import Graph
from skembed._graph.ids import as_ids
from skembed._io.edges.matrices import apply_matrix_options
from skembed._io.edges.options import ReadOptions


def read_graph(text: str, options: ReadOptions) -> Graph:
    """Read a matrix. The ids are its one-based indices, as strings."""
    # newline=None converts all line endings to LF.
    text = io.StringIO(text + "\n", newline=None).read()
    # Network Repository writes the banner with one "%".
    text = re.sub(r"(?i)\A(\s*)%+ *MatrixMarket(.*)", r"%%MatrixMarket\2\1", text)
    matrix = scipy.io.mmread(io.StringIO(text), spmatrix=False)
    _check_characters(text, matrix.dtype)
    row_ids, column_ids = (as_ids(map(str, range(1, size + 1))) for size in matrix.shape)
    return apply_matrix_options(Graph(matrix, row_ids, column_ids), options)


def _check_characters(text: str, dtype: np.dtype) -> None:
    """Raise `ValueError` if the body of `text` has a character that is invalid for `dtype`.

    scipy stops parsing a value at the first invalid character, so it would read "2,5" as 2.
    """
    if dtype.kind in "iu":
        expected, invalid_pattern = "an integer", re.compile(r"[^\d\s+\-]")
    else:
        expected, invalid_pattern = "a real number", re.compile(r"[^\d\s+\-.eE]")
    leading_comments = re.match(r"(\s*%.*)*", text)
    assert leading_comments  # The pattern matches the empty string.
    match = invalid_pattern.search(text, leading_comments.end())
    if match:
        line_number = text.count("\n", 0, match.start()) + 1
        raise ValueError(
            f"Line {line_number}: expected {expected}, got the character {match[0]!r}."
        )
