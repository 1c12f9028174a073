"""JSON encoding of node ids: strings, integers, and tuples of them."""

from typing import Any

import numpy as np


def encode_ids(ids: np.ndarray) -> list[Any]:
    """Return a 1D array of ids as JSON values. Raise ValueError for an unsupported type of id."""
    return [_encode_id(node_id) for node_id in ids.tolist()]


def decode_ids(values: list[Any]) -> np.ndarray:
    """Invert `encode_ids`, and return a 1D object array."""
    return np.fromiter(map(_decode_id, values), dtype=object, count=len(values))


def _encode_id(node_id: Any) -> Any:
    if isinstance(node_id, np.integer):
        node_id = int(node_id)
    elif isinstance(node_id, np.str_):
        node_id = str(node_id)

    # Subclasses, such as bool, would not round-trip.
    if type(node_id) is str:
        return node_id
    if type(node_id) is int:
        # Python limits the number of digits in decimal conversions, but not in hexadecimal ones.
        return node_id if node_id.bit_length() <= 64 else {"hex": hex(node_id)}
    if type(node_id) is tuple:
        return [_encode_id(item) for item in node_id]
    raise ValueError(
        "To save a model, its ids must be strings, integers or tuples of them, got the "
        f"{type(node_id).__name__} {node_id!r}. Convert the ids before fitting."
    )


def _decode_id(value: Any) -> Any:
    if type(value) in (str, int):
        return value
    if isinstance(value, list):
        return tuple(map(_decode_id, value))
    return int(value["hex"], 16)
