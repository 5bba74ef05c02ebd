"""What the dense calls share: their options, the conversion of their arguments, and their warnings."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import check_threads
from ._gpu import adapter_number
from ._report import AccuracyWarning

Array = NDArray[Any]
Precision = Literal["auto", "i16", "bf16", "f16", "f32", "f64"]
Assume = Literal["auto", "general", "positive-definite"]
Accuracy = Literal["standard", "full"]

_REAL = np.dtype(np.float64)
_COMPLEX = np.dtype(np.complex128)


def new_solver(
    precision: Precision = "auto",
    assume: Assume = "auto",
    fallback: bool = True,
    threads: int | None = None,
    force: bool = False,
    accuracy: Accuracy = "standard",
    device: str = "cpu",
) -> _native.Solver:
    solver = _native.Solver(precision, assume, bool(fallback), bool(force), check_threads(threads), accuracy)
    number = adapter_number(device)
    return solver if number is None else solver.on_gpu(number)


def as_array(given: ArrayLike, name: str, fewest_axes: int) -> Array:
    """Aligned float64 or complex128 values in C or Fortran order, without a copy if they are that already."""
    # The general way below would take longer than a small solve.
    if type(given) is np.ndarray and (given.dtype is _REAL or given.dtype is _COMPLEX):
        flags = given.flags
        if flags.forc and flags.aligned and given.ndim >= fewest_axes:
            return given
    if hasattr(given, "toarray"):
        raise ValueError(f"{name} is sparse, and halfstep solves dense systems: pass {name}.toarray()")
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has masked entries")
    array = np.asarray(given)
    wide = _COMPLEX if array.dtype.kind == "c" else _REAL
    if array.dtype.kind not in "fiubc" or array.dtype.itemsize > wide.itemsize:
        raise ValueError(
            f"{name} must hold real or complex numbers of up to 64 bits a part, not {array.dtype}"
        )
    if array.ndim < fewest_axes:
        raise ValueError(f"{name} must be at least {fewest_axes}-D, but its shape is {array.shape}")
    array = np.asarray(array, wide, "F" if array.flags.f_contiguous else "C")
    return array if array.flags.aligned else array.copy("K")


def side_by_side(b: Array) -> Array:
    """A stack of right-hand sides as the columns of one matrix. A vector or one matrix stays as it is."""
    if b.ndim <= 2:
        return b
    count = math.prod(b.shape[:-2]) * b.shape[-1]
    return np.ascontiguousarray(np.swapaxes(b, -2, -1)).reshape(count, b.shape[-2]).T


def stacked_like(x: Array, b: Array) -> Array:
    """Undoes `side_by_side` for the solution."""
    if b.ndim <= 2:
        return x
    return np.swapaxes(x.T.reshape(*b.shape[:-2], b.shape[-1], len(x)), -2, -1)


def warn(messages: Iterable[str]) -> None:
    """Warns the caller of the public function that calls this."""
    for message in messages:
        warnings.warn(message, AccuracyWarning, stacklevel=3)
