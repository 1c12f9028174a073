"""Error messages for invalid model fields."""

import re

import numpy as np
import pytest

from skembed._utils.records import check_array


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (None, "expected an array of shape (2,), got None"),
        (np.array([0.0, 1.0]), "expected dtype int64, got float64"),
        (np.array([0, 1, 2]), "expected shape (2,), got (3,)"),
        (np.array([0, 3]), "expected values in [-1, 3), got values from 0 to 3"),
        (np.array([-2, 2]), "expected values in [-1, 3), got values from -2 to 2"),
    ],
)
def test_invalid_array_error_gives_expected_and_actual_value(array, reason):
    with pytest.raises(ValueError, match=re.escape(f"Invalid model field 'labels_': {reason}.")):
        check_array("labels_", array, np.int64, 2, value_range=(-1, 3))
