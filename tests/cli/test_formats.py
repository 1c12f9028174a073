"""Unit tests of the chunked table writers. A command needs 500,000 cells to fill one chunk."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skembed._cli.formats import CsvFormat, ParquetFormat, Word2vecFormat, XlsxFormat
from tests.cli.helpers import read_table, read_vectors


@pytest.mark.parametrize("format_class", [CsvFormat, ParquetFormat, XlsxFormat, Word2vecFormat])
def test_chunked_table_preserves_all_rows_in_order(format_class):
    n_rows = 200  # 67 chunks of 3 rows; the last one is incomplete.
    ids = np.array([f"node{index}" for index in range(n_rows)], dtype=object)
    vectors = np.random.default_rng(0).random((n_rows, 2), dtype=np.float32)
    path = "vectors" + format_class.suffix
    with open(path, "wb") as stream:
        table = {"id": ids, "x0": vectors[:, 0], "x1": vectors[:, 1]}
        format_class(n_jobs=2, cells_per_chunk=9).write_table(table, stream)

    assert read_table(path)["id"].tolist() == ids.tolist()
    assert_array_equal(read_vectors(path), vectors)
