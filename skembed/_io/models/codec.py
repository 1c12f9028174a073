"""Conversion between nested records, arrays and scalars, and JSON that refers to archive members.

A file contains no class names. The decoder takes each value's type from the records' type hints.
"""

import zipfile
from collections.abc import Mapping
from datetime import timedelta
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from skembed._io.models.archive import read_array, read_json
from skembed._io.models.ids import decode_ids, encode_ids
from skembed._io.models.schema import FIELDS_BY_KEY

_BIT_GENERATOR_CLASSES = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
# The other types that satisfy a scalar type hint.
_COMPATIBLE_TYPES: dict[type, Any] = {int: np.integer, float: (int, np.number), bool: np.bool_}


class Encoder:
    """Encodes values as JSON, and collects their arrays in `members`, by member name."""

    def __init__(self) -> None:
        self.members: dict[str, Any] = {}
        # By id(array). Each entry keeps its array alive, so that the id cannot be reused.
        self._references: dict[int, tuple[np.ndarray, dict[str, str]]] = {}

    def encode_mapping(self, values: Mapping[Any, Any], prefix: str) -> dict[str, Any]:
        """Encode named values. The member names of their arrays start with `prefix`."""
        return {name: self._encode(value, f"{prefix}{name}") for name, value in values.items()}

    def encode_record(self, record: tuple, prefix: str) -> dict[str, Any]:
        """Encode a record's fields under their file keys in the schema."""
        fields_by_key = FIELDS_BY_KEY[type(record)]
        values = {key: getattr(record, field) for key, field in fields_by_key.items()}
        return self.encode_mapping(values, prefix)

    def _encode(self, value: Any, path: str) -> Any:
        """Encode one value, whose location in the manifest is the slash-separated `path`."""
        match value:
            case np.ndarray():
                return self._add_member(value, path)
            case sparse.csr_array():
                names = "data", "indices", "indptr", "shape"
                fields = {name: getattr(value, name) for name in names}
                return {"sparse": self.encode_mapping(fields, f"{path}/")}
            case timedelta():
                return {"timedelta": [value.days, value.seconds, value.microseconds]}
            case np.number() | np.bool_():  # A scalar's dtype affects the rounding of results.
                return {"number": [value.dtype.name, value.item()]}
            case None | int() | float() | str():
                return value
            case tuple() if hasattr(value, "_fields"):
                return {"fields": self.encode_record(value, f"{path}/")}
            case dict():
                return {"fields": self.encode_mapping(value, f"{path}/")}
            case tuple() | list():
                return [self._encode(item, f"{path}/{index}") for index, item in enumerate(value)]
            case np.random.RandomState():
                return {"random_state": self._encode(value.get_state(legacy=False), path)}
            case np.random.Generator():
                return {"generator": self._encode(value.bit_generator.state, path)}
        raise ValueError(
            f"A model file cannot store {path}, of type {type(value).__name__}. Use pickle."
        )

    def _add_member(self, array: np.ndarray, path: str) -> dict[str, str]:
        """Return the JSON reference to `array`, which becomes a member on its first occurrence."""
        if id(array) not in self._references:
            if array.dtype == object:
                self.members[f"{path}.json"] = encode_ids(array)
                reference = {"ids": f"{path}.json"}
            else:
                self.members[f"{path}.npy"] = array
                reference = {"array": f"{path}.npy"}
            self._references[id(array)] = array, reference
        _, reference = self._references[id(array)]
        return reference


class Decoder:
    """Decodes an Encoder's JSON, and reads each member that it refers to from `archive` once."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._arrays_by_name: dict[str, np.ndarray] = {}

    def decode(self, value: Any, type_hint: Any = Any) -> Any:
        """Decode `value`, and raise ValueError if the result does not match `type_hint`."""
        if isinstance(type_hint, UnionType):
            if value is None and NoneType in get_args(type_hint):
                return None
            options = [option for option in get_args(type_hint) if option is not NoneType]
            type_hint = options[0] if len(options) == 1 else Any

        result = self._decode_unchecked(value, type_hint)
        if type_hint is not Any:
            expected_type = get_origin(type_hint) or type_hint
            if not isinstance(result, (expected_type, _COMPATIBLE_TYPES.get(expected_type, ()))):
                raise ValueError(f"expected type {expected_type.__name__}, got {value!r:.60}")
        return result

    def _decode_unchecked(self, value: Any, type_hint: Any) -> Any:
        match value:
            case {"array": name} | {"ids": name}:
                return self._read_member(name, contains_ids="ids" in value)
            case {"sparse": fields}:
                return self._decode_csr(fields)
            case {"number": [dtype, number]}:
                return np.dtype(dtype).type(number)
            case {"timedelta": [days, seconds, microseconds]}:
                return timedelta(days, seconds, microseconds)
            case {"fields": fields} if type_hint in FIELDS_BY_KEY:
                return self._decode_record(fields, type_hint)
            case {"fields": fields}:
                return {key: self.decode(item) for key, item in fields.items()}
            case {"random_state": encoded_state}:
                state = self.decode(encoded_state)
                random_state = np.random.RandomState(_make_bit_generator(state))
                random_state.set_state(state)
                return random_state
            case {"generator": encoded_state}:
                return np.random.Generator(_make_bit_generator(self.decode(encoded_state)))
            case list():
                return self._decode_sequence(value, type_hint)
        return value

    def _decode_record(self, values_by_key: dict[str, Any], record_type: type) -> tuple:
        """Build a record from its file keys. A field whose key is absent keeps its default."""
        type_hints = get_type_hints(record_type)
        fields = {}
        for key, value in values_by_key.items():
            field = FIELDS_BY_KEY[record_type][key]
            fields[field] = self.decode(value, type_hints[field])
        return record_type(**fields)

    def _decode_csr(self, fields: dict[str, Any]) -> sparse.csr_array:
        data = self.decode(fields["data"])
        indices = self.decode(fields["indices"]).astype(np.int64, casting="same_kind")
        indptr = self.decode(fields["indptr"]).astype(np.int64, casting="same_kind")
        matrix = sparse.csr_array((data, indices, indptr), tuple(fields["shape"]))
        matrix.check_format()
        return matrix

    def _decode_sequence(self, values: list[Any], type_hint: Any) -> list[Any] | tuple[Any, ...]:
        """Decode a JSON list as a tuple if `type_hint` is a tuple type, and as a list otherwise."""
        is_tuple = (get_origin(type_hint) or type_hint) is tuple
        item_hints = get_args(type_hint) or (Any, ...)
        if not is_tuple or item_hints[-1] is ...:
            item_hints = item_hints[:1] * len(values)
        items = [self.decode(value, hint) for value, hint in zip(values, item_hints, strict=True)]
        return tuple(items) if is_tuple else items

    def _read_member(self, name: str, contains_ids: bool) -> np.ndarray:
        if name not in self._arrays_by_name:
            if contains_ids:
                self._arrays_by_name[name] = decode_ids(read_json(self._archive, name))
            else:
                self._arrays_by_name[name] = read_array(self._archive, name)
        return self._arrays_by_name[name]


def _make_bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    """Return a bit generator from the dict that its `state` property returns."""
    # numpy indexes the MT19937 key and the Philox buffer with these, without a bounds check.
    for name, index, max_index in (
        ("pos", state["state"].get("pos", 0), 624),
        ("buffer_pos", state.get("buffer_pos", 0), 4),
    ):
        if not 0 <= index <= max_index:
            raise ValueError(f"expected {name} of random_state in [0, {max_index}], got {index}")
    bit_generator = _BIT_GENERATOR_CLASSES[state["bit_generator"]]()
    bit_generator.state = state
    return bit_generator
