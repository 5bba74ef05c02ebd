"""Hands the rows for a click model to the native side: paths, frames, dicts or an array."""

import datetime
import decimal
import os
import sys
import uuid
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _native

Path = str | os.PathLike[str]


class Frame(Protocol):
    """A table that Arrow can read, such as one of pandas, Polars, pyarrow or DuckDB."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Data = Path | Sequence[Path] | Frame | Mapping[str, Any] | Sequence[Mapping[str, Any]] | NDArray[Any]
Columns = list[tuple[str, list[Any]]]

_SINGLE_VALUES = (str, int, float, bytes)


def native_data(data: Any) -> _native.Data:
    row = data[0] if type(data) is list and len(data) == 1 else data
    if type(row) is dict and (row is not data or not _holds_columns(row)):
        return _native.Data.of_row(row, _plain)
    if isinstance(data, str | os.PathLike):
        return _native.Data.of_files([os.fspath(data)])
    if isinstance(data, list | tuple) and data and all(isinstance(own, str | os.PathLike) for own in data):
        return _native.Data.of_files([os.fspath(path) for path in data])
    if is_of_pandas(data):
        try:
            return _native.Data.of_stream(
                data.reset_index(drop=True).rename(columns=str).__arrow_c_stream__()
            )
        # pandas needs pyarrow for this, which refuses a column of mixed types.
        except (AttributeError, ImportError, OverflowError, TypeError, ValueError):
            pass
    elif hasattr(data, "__arrow_c_stream__"):
        return _native.Data.of_stream(data.__arrow_c_stream__())
    return _native.Data.of_columns(columns_of(data), _plain)


def is_of_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def columns_of(data: Any) -> Columns:
    """The columns of an array have the names x0, x1 and so on, as in scikit-learn."""
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return [(str(name), [row.get(name) for row in data]) for name in names]
    if isinstance(data, Mapping):
        if _holds_columns(data):
            return [(str(name), _listed(values)) for name, values in data.items()]
        return columns_of([data])
    if is_of_pandas(data):
        return [(str(name), _listed(values)) for name, values in data.items()]
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return [(f"x{number}", _listed(values)) for number, values in enumerate(data.T)]
    if isinstance(data, list | tuple) and not data:
        raise ValueError("the list has no rows")
    raise TypeError(
        f"the rows must be paths, a frame, dicts or an array of two dimensions, not {type(data).__name__}"
    )


def _holds_columns(data: Mapping[str, Any]) -> bool:
    """Whether it has a sequence for each name, and not one value."""
    for values in data.values():
        if isinstance(values, _SINGLE_VALUES) or not (isinstance(values, Sequence) or np.ndim(values) > 0):
            return False
    return True


def _listed(values: Any) -> list[Any]:
    # tolist would give a float32 more digits, and make integers of times.
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and (dtype.kind in "biuOU" or dtype == np.float64):
        return list(values.tolist())
    return list(np.asarray(values) if isinstance(dtype, np.dtype) else values)


def _plain(value: Any) -> Any:
    """A value as None, a bool, an int, a float, a string or a list."""
    if isinstance(value, np.floating):
        return float(str(value))
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | set | frozenset | np.ndarray):
        return list(value)
    if "pandas" in sys.modules and (value is sys.modules["pandas"].NA or value is sys.modules["pandas"].NaT):
        return None
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, decimal.Decimal):
        return float(value) if value % 1 else int(value)
    if isinstance(value, datetime.date | datetime.time | uuid.UUID):
        return str(value)
    if isinstance(value, bytes):
        return value.decode()
    raise TypeError(f"a cell cannot hold a value of the type {type(value).__name__}")
