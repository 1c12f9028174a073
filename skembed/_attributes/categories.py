"""Categorical attributes: values are matched with the fitted categories in any dtype."""

from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from pandas import Series

MIN_CATEGORY_SIZE = 2  # A value that only one node has is uninformative.


class CategoricalColumn(NamedTuple):
    """A factorized column. It stores each distinct value once, so a long cell is not replicated.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,)
        Indices into `labels`.
    labels : ndarray of shape (n_labels,), dtype=object
        The distinct values as sorted strings, in which "" is the missing value.
    """

    codes: np.ndarray
    labels: np.ndarray

    @classmethod
    def from_series(cls, column: "Series") -> Self:
        """Factorize a pandas column of any dtype."""
        try:
            codes, values = column.factorize()
        except TypeError:  # A cell is unhashable, such as a list.
            codes, values = column.map(str, na_action="ignore").factorize()
        is_float = np.asarray(values[:0]).dtype.kind == "f"
        values = values.to_numpy(None if is_float else object)  # A float32 has its own digits.
        # A missing value has the code -1, which selects the last label.
        labels = np.array([*map(_format_value, values), ""], dtype=object)
        labels, label_indices = np.unique(labels, return_inverse=True)
        return cls(label_indices[codes], labels)

    def find_categories(self) -> np.ndarray:
        """Return the sorted labels that at least MIN_CATEGORY_SIZE rows have."""
        counts = np.bincount(self.codes, minlength=len(self.labels))
        return self.labels[(counts >= MIN_CATEGORY_SIZE) & (self.labels != "")]

    def find_category_indices(self, categories: np.ndarray) -> np.ndarray:
        """Return each row's index in `categories`, or -1 if its value is missing or unknown.

        A label that is not a category matches one that denotes the same number, boolean or time.
        The dtype that a CSV parser infers for a batch, which turns "010" into 10.0, then has no
        effect.
        """
        index_by_label = {category: index for index, category in enumerate(categories)}
        indices = np.array([index_by_label.get(label, -1) for label in self.labels])
        unknown = np.flatnonzero((indices < 0) & (self.labels != ""))
        if len(unknown):
            index_by_value = {_parse_label(label): index for label, index in index_by_label.items()}
            values = map(_parse_label, self.labels[unknown])
            indices[unknown] = [index_by_value.get(value, -1) for value in values]
        return indices[self.codes]


def _format_value(value: object) -> str:
    """Return the label of a value. 10.0 gives "10": beside a NaN, integers become floats."""
    if isinstance(value, float | np.floating):
        return str(int(value)) if value.is_integer() else str(value)
    return str(value)


def _parse_label(label: str) -> Hashable:
    """Return the boolean, the number or the time that `label` denotes, or else `label`."""
    if label.lower() in ("true", "false"):
        return label.lower() == "true"
    with suppress(InvalidOperation):
        number = Decimal(label)
        return number if number.is_finite() else label
    with suppress(ValueError):
        return datetime.fromisoformat(label)
    return label
