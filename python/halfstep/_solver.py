"""Dense linear systems."""

import warnings
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import check_threads
from ._report import AccuracyWarning, Report, parse_report

Array = NDArray[np.float64]
Precision = Literal["auto", "i16", "bf16", "f16", "f32", "f64"]


@overload
def solve(
    a: ArrayLike,
    b: ArrayLike,
    precision: Precision = ...,
    *,
    fallback: bool = ...,
    force: bool = ...,
    threads: int | None = ...,
    report: Literal[False] = ...,
) -> Array: ...
@overload
def solve(
    a: ArrayLike,
    b: ArrayLike,
    precision: Precision = ...,
    *,
    fallback: bool = ...,
    force: bool = ...,
    threads: int | None = ...,
    report: Literal[True],
) -> tuple[Array, Report]: ...
def solve(
    a: ArrayLike,
    b: ArrayLike,
    precision: Precision = "auto",
    *,
    fallback: bool = True,
    force: bool = False,
    threads: int | None = None,
    report: bool = False,
) -> Array | tuple[Array, Report]:
    """Solve a @ x = b to float64 accuracy. x has the shape of b, which is (n,) or (n, k).

    A float64 array in C or Fortran order is read in place; anything else is converted first.

    Args:
        precision: that of the first factors. "auto" picks the fastest that is likely to succeed.
        fallback: whether factors that fail are followed by wider ones.
        force: return the best x, with a warning, even if a is singular or x fails the checks.
        threads: one for each core by default. The result does not depend on it.
        report: return (x, Report) instead of x.

    Raises:
        ValueError: for a wrong shape or type, a NaN or an infinity, or a size that memory cannot hold.
        numpy.linalg.LinAlgError: if a is singular, or no x passed the checks.
    """
    solver = _solver(precision, fallback, force, threads)
    a, b = _array(a, "a", (2,)), _array(b, "b", (1, 2))
    return _result(*solver.solve(a, _columns(b)), b, report)


class Factorization:
    """A matrix with its factors, from `factor`. It can be used from several threads at once."""

    def __init__(self, native: _native.Factorization) -> None:
        self._native = native

    @property
    def report(self) -> Report:
        """How the first factors were found, with the condition estimate."""
        return parse_report(self._native.report())

    @overload
    def solve(self, b: ArrayLike, *, report: Literal[False] = ...) -> Array: ...
    @overload
    def solve(self, b: ArrayLike, *, report: Literal[True]) -> tuple[Array, Report]: ...
    def solve(self, b: ArrayLike, *, report: bool = False) -> Array | tuple[Array, Report]:
        """Solve a @ x = b, with the checks and the fallback of `halfstep.solve`."""
        b = _array(b, "b", (1, 2))
        return _result(*self._native.solve(_columns(b)), b, report)


def factor(
    a: ArrayLike,
    precision: Precision = "auto",
    *,
    fallback: bool = True,
    force: bool = False,
    threads: int | None = None,
    copy: bool = True,
) -> Factorization:
    """Factor a once, to solve with it many times. The options and the errors are those of `solve`.

    Every solve is refined against a itself, so the result keeps a copy. With copy=False it keeps your array
    instead, which must then stay unchanged. For hundreds of separate solves, precision="f64" is fastest.
    """
    return Factorization(
        _solver(precision, fallback, force, threads).factor(_array(a, "a", (2,)), bool(copy))
    )


def _solver(precision: str, fallback: bool, force: bool, threads: int | None) -> _native.Solver:
    return _native.Solver(precision, bool(fallback), bool(force), check_threads(threads))


def _array(given: ArrayLike, name: str, dimensions: tuple[int, ...]) -> Array:
    """Aligned float64 values in C or Fortran order, without a copy if they are that already."""
    if hasattr(given, "toarray"):
        raise ValueError(f"{name} is sparse, and halfstep solves dense systems: pass {name}.toarray()")
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has masked entries")
    array = np.asarray(given)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} is complex, and complex systems are not supported yet")
    if array.dtype.kind not in "fiub" or array.dtype.itemsize > 8:
        raise ValueError(f"{name} must hold real numbers of up to 64 bits, not {array.dtype}")
    if array.ndim not in dimensions:
        wanted = " or ".join(f"{count}-D" for count in dimensions)
        raise ValueError(f"{name} must be {wanted}, but its shape is {array.shape}")
    return np.require(array, np.float64, ["A", "F" if array.flags.f_contiguous else "C"])


def _columns(b: Array) -> Array:
    return b[:, np.newaxis] if b.ndim == 1 else b


def _result(x: Array, text: str, b: Array, wants_report: bool) -> Array | tuple[Array, Report]:
    report = parse_report(text)
    for warning in report.warnings:
        warnings.warn(warning, AccuracyWarning, stacklevel=3)
    x = x[:, 0] if b.ndim == 1 else x
    return (x, report) if wants_report else x
