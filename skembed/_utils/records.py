"""Validation of a loaded model's fields, which is required because kernels do not check bounds."""

import numpy as np


def check_array(
    name: str,
    array: np.ndarray | None,
    dtype: type,
    *shape: int,
    value_range: tuple[int, int] | None = None,
) -> None:
    """Raise a ValueError unless the model field `name` is an array with this dtype and shape.

    If `value_range` is (low, high), every value must also be in the half-open interval [low, high).
    """
    if array is None:
        raise _make_field_error(name, f"expected an array of shape {shape}, got None")
    if not np.issubdtype(array.dtype, dtype):
        raise _make_field_error(name, f"expected dtype {dtype.__name__}, got {array.dtype}")
    if array.shape != shape:
        raise _make_field_error(name, f"expected shape {shape}, got {array.shape}")
    if value_range is not None and array.size:
        low, high = value_range
        minimum, maximum = array.min(), array.max()
        if not (low <= minimum and maximum < high):
            raise _make_field_error(
                name, f"expected values in [{low}, {high}), got values from {minimum} to {maximum}"
            )


def check_field(
    name: str,
    is_valid: bool | np.bool_,
    reason: str = "its value is out of range or inconsistent with the other fields",
) -> None:
    """Raise a ValueError that gives the model field `name` and `reason`, unless `is_valid`."""
    if not is_valid:
        raise _make_field_error(name, reason)


def _make_field_error(name: str, reason: str) -> ValueError:
    return ValueError(f"Invalid model field {name!r}: {reason}.")
