"""Types and shapes as users give them, and arrays as the bytes that the native code takes."""

import importlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Shape = int | Sequence[int]

_NUMPY = {
    "f32": "float32",
    "f64": "float64",
    "f16": "float16",
    "bf16": "bfloat16",
    "i32": "int32",
    "i64": "int64",
    "c128": "complex128",
}
_OURS = {theirs: ours for ours, theirs in _NUMPY.items()}


def type_name(dtype: DTypeLike) -> str:
    """One of our names, from that or from a type of NumPy's. To NumPy, "f16" would be 16 bytes."""
    if isinstance(dtype, str) and dtype in _NUMPY | _OURS:
        return _OURS.get(dtype, dtype)
    if (name := np.dtype(dtype).name) not in _OURS:
        raise ValueError(f"dtype must be one of {', '.join(_NUMPY)}, not {dtype}")
    return _OURS[name]


def numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bf16" else _NUMPY[name])


def counts(given: Shape, name: str) -> list[int]:
    values = [operator.index(value) for value in (given if isinstance(given, Sequence) else [given])]
    if not all(0 <= value < 2**63 for value in values):
        raise ValueError(f"{name} cannot be {given}")
    return values


def converted(values: NDArray[Any], what: str, dtype: str) -> NDArray[Any]:
    """The values in dtype. A float may round them but not overflow, and an integer must hold them exactly."""
    wanted = numpy_type(dtype)
    if values.dtype == wanted:
        return values
    try:
        # Python's large integers and the types of other packages convert to NumPy's own types only.
        if values.dtype.kind not in "biufc" and wanted.kind not in "ic":
            values = values.astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            result = values.astype(wanted)
    except OverflowError:
        raise ValueError(f"{what} is {dtype}, which cannot hold so large a number") from None

    if wanted.kind == "i":
        is_lost = result != values
        if values.dtype.kind == "f":
            # On Arm, 2⁶³ becomes the largest i64, and the two compare as equal.
            is_lost |= values.astype(np.float64, copy=False) >= 2.0**63
    else:
        is_lost = np.isinf(result) & (np.abs(values) != np.inf)
    if np.any(is_lost):
        raise ValueError(f"{what} is {dtype}, which cannot hold {values[is_lost][0]}")
    return result


def fitted(given: ArrayLike, name: str, dtype: str, shape: Sequence[int]) -> NDArray[Any]:
    """Python's numbers take the type. An array must have it already, so that nothing is rounded unseen."""
    wanted = numpy_type(dtype)
    array = np.asarray(given)
    convertible_kinds = {"i": "iub", "c": "iubfc"}.get(wanted.kind, "iubf")
    if not hasattr(given, "dtype") and array.dtype.kind in convertible_kinds:
        array = converted(array, repr(name), dtype)
    if array.dtype != wanted or array.shape[array.ndim - len(shape) :] != tuple(shape):
        raise ValueError(f"{name!r} is {wanted} {tuple(shape)}, not {array.dtype} {array.shape}")
    return array


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The array's own memory, if that is in C order."""
    usable = array if array.flags.c_contiguous and array.flags.aligned else array.copy()
    return usable.reshape(-1).view(np.uint8)
