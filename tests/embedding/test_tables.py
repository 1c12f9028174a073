"""Tests of the dense operations on embedding tables, against numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.preprocessing import normalize

from skembed._embedding.tables import make_random_table, rescale_rows
from tests.backend.test_kernels import BFLOAT16_EPSILON, make_random_matrix, make_table, read_table


@pytest.mark.parametrize("n_output_dimensions", [32, 64, 96])
@pytest.mark.parametrize("norm", [0.0, 3.0])
def test_rescale_rows_maps_leading_dimensions(backend, n_output_dimensions, norm):
    table = make_table(backend, make_random_matrix(20, 96))
    scales, offsets = make_random_matrix(2, n_output_dimensions, seed=1)
    row_scales = np.linspace(0, 2, 20, dtype=np.float32)
    expected = read_table(backend, table, n_output_dimensions) * scales + offsets
    if norm:
        expected = norm * normalize(expected)

    out = rescale_rows(
        backend,
        table,
        norm,
        column_scales=scales,
        column_offsets=offsets,
        row_scales=backend.to_device(row_scales),
        out=None if n_output_dimensions == 96 else backend.allocate_table(20, n_output_dimensions),
    )

    actual = read_table(backend, out, n_output_dimensions)
    assert_allclose(actual, expected * row_scales[:, None], rtol=BFLOAT16_EPSILON, atol=1e-5)


def test_normalization_keeps_zero_vectors(backend):
    table = rescale_rows(backend, backend.allocate_table(3, 32), 2.0)
    assert_array_equal(read_table(backend, table, 32), 0)


def test_random_table_is_uncorrelated_uniform_noise(backend):
    row_scales = np.linspace(1, 5, 4000, dtype=np.float32)
    table = make_random_table(backend, backend.to_device(row_scales), 64, seed=0)
    noise = read_table(backend, table, 64) / row_scales[:, None]
    assert stats.kstest(noise.ravel(), stats.uniform(-(3**0.5), 12**0.5).cdf).statistic < 0.01
    assert_allclose(noise.T @ noise / len(noise), np.eye(64), atol=0.08)
