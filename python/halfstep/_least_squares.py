"""Least squares."""

import json
from dataclasses import dataclass
from typing import Literal, overload

from numpy.typing import ArrayLike

from ._matrices import Array, Precision, as_array, new_solver, warn
from ._report import Report, report_fields


@dataclass(frozen=True, kw_only=True)
class LeastSquaresReport(Report):
    """A `Report` with the further fields of `halfstep lstsq --json`.

    n is the columns of a, and factorization is cholesky, qr or svd.
    """

    m: int
    """The rows of a."""
    rank: int
    """The singular values of a that do not count as zero. A ridge raises them all."""
    residual_norm: float
    """The Frobenius norm of b − a @ x."""
    residual_norms: tuple[float, ...]
    """The 2-norm of each of its columns."""


@overload
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    *,
    ridge: float = ...,
    rcond: float | None = ...,
    precision: Precision = ...,
    fallback: bool = ...,
    threads: int | None = ...,
    report: Literal[False] = ...,
) -> Array: ...
@overload
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    *,
    ridge: float = ...,
    rcond: float | None = ...,
    precision: Precision = ...,
    fallback: bool = ...,
    threads: int | None = ...,
    report: Literal[True],
) -> tuple[Array, LeastSquaresReport]: ...
def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    *,
    ridge: float = 0.0,
    rcond: float | None = None,
    precision: Precision = "auto",
    fallback: bool = True,
    threads: int | None = None,
    report: bool = False,
) -> Array | tuple[Array, LeastSquaresReport]:
    """Return the x that minimises ‖b − a @ x‖² + ridge·‖x‖², and the shortest such x if there are many.

    a is (m, n) with any rank, and b is (m,) or (m, k). Unlike numpy.linalg.lstsq, this returns x alone.
    Dependent columns get a warning that names them.

    Args:
        rcond: singular values of a up to this share of the largest count as zero, as in NumPy. By default
            the share is max(m, n)·2⁻⁵², and holds for a with its columns scaled alike, so that their
            units do not matter.
        precision: that of the products that form aᴴ @ a, whose factors only speed up the refinement.
        fallback: whether wider factors, and then QR, follow narrow ones that fail.
        threads: as in `solve`.
        report: return (x, LeastSquaresReport) instead of x.

    Raises:
        ValueError: for a wrong shape or type, a NaN or an infinity, or a size that memory cannot hold.
        numpy.linalg.LinAlgError: if no x passed the checks.
    """
    x, details = fit(a, b, ridge, rcond, precision, fallback, threads)
    warn(details.warnings)
    return (x, details) if report else x


def fit(
    a: ArrayLike,
    b: ArrayLike,
    ridge: float,
    rcond: float | None = None,
    precision: Precision = "auto",
    fallback: bool = True,
    threads: int | None = None,
) -> tuple[Array, LeastSquaresReport]:
    """`lstsq` without the warnings."""
    solver = new_solver(precision=precision, fallback=fallback, threads=threads)
    a = as_array(a, "a", 2)
    b = as_array(b, "b", 1)
    if a.ndim > 2 or b.ndim > 2:
        raise ValueError(f"a must be (m, n) and b (m,) or (m, k), not {a.shape} and {b.shape}")
    # NumPy and LAPACK take -1 for the smallest threshold that rounding allows.
    x, text = solver.lstsq(a, b, ridge, 0.0 if rcond == -1 else rcond)
    fields = report_fields(json.loads(text))
    # JSON has no infinity, which the norm of a finite residual can reach.
    fields["residual_norms"] = tuple(_or_infinity(norm) for norm in fields["residual_norms"])
    fields["residual_norm"] = _or_infinity(fields["residual_norm"])
    return x, LeastSquaresReport(**fields)


def _or_infinity(norm: float | None) -> float:
    return float("inf") if norm is None else norm
