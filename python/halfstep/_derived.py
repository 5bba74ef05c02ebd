"""Determinants and inverses, of one matrix or of a stack."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._matrices import Array, as_array, new_solver, warn
from ._stack import Affected, describe


class SlogdetResult(NamedTuple):
    """A determinant as sign * exp(logabsdet), or arrays of these for a stack."""

    sign: Any
    logabsdet: Any


def slogdet(a: ArrayLike, *, threads: int | None = None) -> SlogdetResult:
    """Return the sign and the logarithm of the determinant of each (n, n) matrix, as numpy.linalg.slogdet.

    An exactly singular matrix gives (0, -inf). One that is nearly singular gets a warning.

    Raises:
        ValueError: for a wrong shape or type, a NaN or an infinity, or a size that memory cannot hold.
    """
    solver = new_solver(threads=threads)
    a = _square(a)
    shape = a.shape[:-2]
    if a.size == 0:
        return SlogdetResult(np.ones(shape, a.dtype)[()], np.zeros(shape)[()])
    signs, logarithms, warned = solver.slogdet(_as_one_stack(a))
    warn(_messages(warned, shape))
    if a.dtype.kind != "c":
        signs = signs.real.copy()
    return SlogdetResult(signs.reshape(shape)[()], logarithms.reshape(shape)[()])


def inv(a: ArrayLike, *, threads: int | None = None) -> Array:
    """Return the verified inverse of each (n, n) matrix, as numpy.linalg.inv, in float64 or complex128.

    Raises:
        ValueError: for a wrong shape or type, a NaN or an infinity, or a size that memory cannot hold.
        numpy.linalg.LinAlgError: if a matrix is singular to working precision.
    """
    solver = new_solver(threads=threads)
    a = _square(a)
    if a.size == 0:
        return np.empty_like(a)
    matrices = _as_one_stack(a)
    values, warned = solver.inv(matrices)
    warn(_messages(warned, a.shape[:-2]))
    return values.reshape(a.shape, order="C" if matrices.flags.c_contiguous else "F")


def _square(given: ArrayLike) -> Array:
    a = as_array(given, "a", 2)
    if a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError(f"a must be square, (..., n, n), but its shape is {a.shape}")
    return a


def _as_one_stack(a: Array) -> Array:
    """One matrix as it is, or a stack with one leading axis, in C order."""
    return a if a.ndim == 2 else np.ascontiguousarray(a).reshape(-1, *a.shape[-2:])


def _messages(warned: Affected, shape: tuple[int, ...]) -> list[str]:
    if warned is None:
        return []
    how_many, first, message = warned
    return [describe(how_many, math.prod(shape), "may be inaccurate", first, message) if shape else message]
