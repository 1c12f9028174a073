"""Row normalization on the host and on a device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skembed._graph.csr import normalize_rows
from tests.backend.fake_cuda import DeviceArray

VECTORS = [[3, -4], [0, 0], [0, 0.5]]
EXPECTED = [[0.6, -0.8], [0, 0], [0, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normalize_rows_on_host(dtype):
    actual = normalize_rows(np.array(VECTORS, dtype))
    assert actual.dtype == dtype
    assert_allclose(actual, EXPECTED, rtol=1e-6)


def test_normalize_rows_keeps_array_on_device():
    actual = normalize_rows(DeviceArray(np.array(VECTORS, np.float32)))
    assert isinstance(actual, DeviceArray)
    assert_allclose(actual.get(), EXPECTED, rtol=1e-6)
