"""Dense linear systems."""

import math
import warnings
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import check_threads
from ._report import AccuracyWarning, Report, parse_report

Array = NDArray[Any]
Precision = Literal["auto", "i16", "bf16", "f16", "f32", "f64"]
Assume = Literal["auto", "general", "positive-definite"]
Trans = Literal["N", "T", "H", 0, 1, 2]


@overload
def solve(
    a: ArrayLike,
    b: ArrayLike,
    precision: Precision = ...,
    assume: Assume = ...,
    fallback: bool = ...,
    threads: int | None = ...,
    *,
    force: bool = ...,
    report: Literal[False] = ...,
) -> Array: ...
@overload
def solve(
    a: ArrayLike,
    b: ArrayLike,
    precision: Precision = ...,
    assume: Assume = ...,
    fallback: bool = ...,
    threads: int | None = ...,
    *,
    force: bool = ...,
    report: Literal[True],
) -> tuple[Array, Any]: ...
def solve(
    a: ArrayLike,
    b: ArrayLike,
    precision: Precision = "auto",
    assume: Assume = "auto",
    fallback: bool = True,
    threads: int | None = None,
    *,
    force: bool = False,
    report: bool = False,
) -> Array | tuple[Array, Any]:
    """Solve a @ x = b to float64 accuracy, with the shapes of numpy.linalg.solve.

    a is (..., n, n), and b is (n,) or (..., n, k). x is float64, or complex128 if a or b is complex. A matrix
    of either type in C or Fortran order is read in place; anything else is converted first.

    Args:
        precision: that of the first factors. "auto" picks the fastest that is likely to succeed.
        assume: "auto" tries Cholesky where it may exist, "general" never, and "positive-definite" insists.
        fallback: whether factors that fail are followed by wider ones.
        threads: one for each core by default. The result does not depend on it.
        force: return the best x, with a warning, even if a is singular or x fails the checks.
        report: return (x, Report) instead of x. A stack of a gives a list of them, and an empty a none.

    Raises:
        ValueError: for a wrong shape or type, a NaN or an infinity, or a size that memory cannot hold.
        numpy.linalg.LinAlgError: if a is singular or not as assumed, or no x passed the checks.
    """
    solver = _native.Solver(precision, assume, bool(fallback), bool(force), check_threads(threads))
    a, b = _array(a, "a", 2), _array(b, "b", 1)
    if a.ndim == 2 and a.shape != (0, 0):
        x, text = solver.solve(a, _columns(b))
        x, reports = _shaped_like(x, b), _warned(parse_report(text))
        return (x, reports) if report else x
    x, texts = _solve_stack(solver, a, b, report)
    each = []
    for number, text in texts:
        each.append(_warned(parse_report(text), f"system {number} of the stack: "))
    return (x, each) if report else x


class Factorization:
    """A matrix with its factors, from `factor`. It can be used from several threads at once."""

    def __init__(self, native: _native.Factorization) -> None:
        self._native = native

    @property
    def report(self) -> Report:
        """How the first factors were found, with the condition estimate."""
        return parse_report(self._native.report())

    @overload
    def solve(self, b: ArrayLike, trans: Trans = ..., *, report: Literal[False] = ...) -> Array: ...
    @overload
    def solve(self, b: ArrayLike, trans: Trans = ..., *, report: Literal[True]) -> tuple[Array, Report]: ...
    def solve(
        self, b: ArrayLike, trans: Trans = "N", *, report: bool = False
    ) -> Array | tuple[Array, Report]:
        """Solve a @ x = b, with the checks and the fallback of `halfstep.solve`.

        With trans="T" the matrix is a.T, and with "H" it is a.conj().T. SciPy's 0, 1 and 2 mean the same.
        """
        b = _array(b, "b", 1)
        x, text = self._native.solve(_columns(b), str(trans).upper())
        x, own = _shaped_like(x, b), _warned(parse_report(text))
        return (x, own) if report else x


def factor(
    a: ArrayLike,
    precision: Precision = "auto",
    assume: Assume = "auto",
    fallback: bool = True,
    threads: int | None = None,
    *,
    force: bool = False,
    copy: bool = True,
) -> Factorization:
    """Factor one matrix once, to solve with it many times. The options and the errors are those of `solve`.

    Every solve is refined against a itself, so the result keeps a copy. With copy=False it keeps your array
    instead, which must then stay unchanged. For hundreds of separate solves, precision="f64" is fastest.
    """
    solver = _native.Solver(precision, assume, bool(fallback), bool(force), check_threads(threads))
    if (a := _array(a, "a", 2)).ndim > 2:
        raise ValueError(f"a must be 2-D, but its shape is {a.shape}")
    return Factorization(solver.factor(a, bool(copy)))


def _solve_stack(
    solver: _native.Solver, a: Array, b: Array, wants_reports: bool
) -> tuple[Array, list[tuple[int, str]]]:
    columns, n = b[:, np.newaxis] if b.ndim == 1 else b, a.shape[-1]
    if a.shape[-2] != n or columns.shape[-2] != n:
        raise ValueError(f"a must be (..., n, n) and b (n,) or (..., n, k), not {a.shape} and {b.shape}")
    stack, count = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2]), math.prod(a.shape[:-2])
    x, texts = np.empty(stack + columns.shape[-2:], np.result_type(a, b)), []
    if x.size:
        # Numbers are broadcast in the place of the matrices, which would be copied.
        which = np.broadcast_to(np.arange(count, dtype=np.int64).reshape(a.shape[:-2]), stack).flatten()
        each_b = np.ascontiguousarray(np.broadcast_to(columns, x.shape)).reshape(-1, *x.shape[-2:])
        each_a = np.ascontiguousarray(a).reshape(count, n, n)
        texts = solver.solve_stack(each_a, which, each_b, x.reshape(-1).view(np.float64), wants_reports)
    return (x[..., 0] if b.ndim == 1 else x), texts


def _array(given: ArrayLike, name: str, fewest_axes: int) -> Array:
    """Aligned float64 or complex128 values in C or Fortran order, without a copy if they are that already."""
    if hasattr(given, "toarray"):
        raise ValueError(f"{name} is sparse, and halfstep solves dense systems: pass {name}.toarray()")
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has masked entries")
    array = np.asarray(given)
    wide = np.dtype(np.complex128 if array.dtype.kind == "c" else np.float64)
    if array.dtype.kind not in "fiubc" or array.dtype.itemsize > wide.itemsize:
        raise ValueError(
            f"{name} must hold real or complex numbers of up to 64 bits a part, not {array.dtype}"
        )
    if array.ndim < fewest_axes:
        raise ValueError(f"{name} must be at least {fewest_axes}-D, but its shape is {array.shape}")
    return np.require(array, wide, ["A", "E", "F" if array.flags.f_contiguous else "C"])


def _columns(b: Array) -> Array:
    """The right-hand sides of one matrix, side by side."""
    if b.ndim <= 2:
        return b[:, np.newaxis] if b.ndim == 1 else b
    count = math.prod(b.shape[:-2]) * b.shape[-1]
    return np.ascontiguousarray(np.moveaxis(b, -2, 0)).reshape(b.shape[-2], count)


def _shaped_like(x: Array, b: Array) -> Array:
    if b.ndim <= 2:
        return x[:, 0] if b.ndim == 1 else x
    return np.moveaxis(x.reshape(len(x), *b.shape[:-2], b.shape[-1]), 0, -2)


def _warned(report: Report, prefix: str = "") -> Report:
    for warning in report.warnings:
        warnings.warn(prefix + warning, AccuracyWarning, stacklevel=3)
    return report
