"""Validation of an attribute table, and its split into numeric and categorical columns."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from skembed._attributes.categories import CategoricalColumn
from skembed._graph.attributes import Attributes

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_ABSOLUTE_VALUE = 1e30

type Features = np.ndarray | sparse.csr_array
type CategoricalColumns = dict[str, CategoricalColumn]


def split_table(
    table: Attributes,
    column_names: np.ndarray | None = None,
    categorical_names: Collection[str] = (),
) -> tuple[Features, CategoricalColumns]:
    """Validate `table`, and return its numeric columns and its categorical columns.

    If the fitted `column_names` are given, they select and order a DataFrame's columns, and
    `categorical_names` determines their types. Otherwise the dtypes do.
    """
    categorical: CategoricalColumns = {}
    if hasattr(table, "columns"):
        table, categorical = _split_frame(table, column_names, categorical_names)
    elif categorical_names:
        raise ValueError(
            "The attributes must be a DataFrame with the categorical columns "
            f"{list(categorical_names)[:10]}, got {type(table).__name__}."
        )

    numeric: Features
    try:
        numeric = as_canonical_csr(table) if sparse.issparse(table) else np.asarray(table, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Non-numeric attributes must be in a DataFrame: {error}") from None
    values = get_stored_values(numeric)
    is_too_large = abs(values) > MAX_ABSOLUTE_VALUE
    if is_too_large.any():
        raise ValueError(
            "The attributes must not contain infinity or a magnitude above "
            f"{MAX_ABSOLUTE_VALUE:.0e}, got {values[is_too_large][0]:g}. Mark a missing value "
            "with NaN."
        )
    return numeric, categorical


def get_stored_values(matrix: Features) -> np.ndarray:
    """Return the `data` of a sparse matrix, or a dense matrix itself."""
    return matrix.data if isinstance(matrix, sparse.csr_array) else matrix


def select_columns(matrix: Features, column_mask: np.ndarray) -> Features:
    """Return the columns of `matrix` in `column_mask`, without a copy if that is all of them."""
    return matrix if column_mask.all() else matrix[:, column_mask]


def as_canonical_csr(numeric: Features) -> sparse.csr_array:
    """Return a float CSR array without duplicates, zeros or NaN. It copies only if needed."""
    matrix = sparse.csr_array(numeric)
    if matrix.dtype.kind == "f" and matrix.has_canonical_format and (abs(matrix.data) > 0).all():
        return matrix
    matrix = matrix.astype(np.float64)
    matrix.sum_duplicates()
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    return matrix


def _split_frame(
    frame: "DataFrame", column_names: np.ndarray | None, categorical_names: Collection[str]
) -> tuple[Features, CategoricalColumns]:
    """Split a DataFrame by column type. Datetimes and durations are converted to seconds."""
    frame = frame.rename(columns=str).infer_objects()
    if frame.columns.has_duplicates:
        duplicate = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"Attribute names must be unique, got {duplicate!r} more than once.")

    if column_names is not None:
        missing_names = [name for name in column_names if name not in frame]
        if missing_names:
            raise ValueError(
                f"X lacks the attributes {missing_names[:10]}, which the model was fitted on."
            )
        frame = frame[list(column_names)]
    else:
        categorical_names = [
            name for name, dtype in frame.dtypes.items() if dtype.kind not in "biufmM"
        ]
    categorical = {name: CategoricalColumn.from_series(frame[name]) for name in categorical_names}
    frame = frame.drop(columns=list(categorical_names))
    if frame.shape[1] and all(getattr(dtype, "fill_value", None) == 0 for dtype in frame.dtypes):
        return frame.sparse.to_coo(), categorical

    for name, dtype in frame.dtypes.items():
        if dtype.kind in "mM":
            times = frame[name].dt.as_unit("s")
            frame[name] = times.astype("int64").where(times.notna())
        elif dtype.kind not in "biuf":
            frame[name] = _convert_to_floats(frame, name)
    return frame.to_numpy(float, na_value=np.nan), categorical


def _convert_to_floats(frame: "DataFrame", name: str) -> np.ndarray:
    """Return a column that was numeric during the fit, and has another dtype in `frame`."""
    try:
        return frame[name].to_numpy(object, na_value=np.nan).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The attribute {name!r} was numeric in the fit, got dtype {frame[name].dtype}: {error}"
        ) from None
