"""Dense linear systems."""

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._matrices import (
    Accuracy,
    Array,
    Assume,
    Precision,
    as_array,
    new_solver,
    side_by_side,
    stacked_like,
    warn,
)
from ._report import Report, parse_report
from ._stack import solve_stack

Errors = Literal["raise", "nan"]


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
    accuracy: Accuracy = ...,
    errors: Errors = ...,
    device: str = ...,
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
    accuracy: Accuracy = ...,
    errors: Errors = ...,
    device: str = ...,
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
    accuracy: Accuracy = "standard",
    errors: Errors = "raise",
    device: str = "cpu",
    report: bool = False,
) -> Array | tuple[Array, Any]:
    """Solve a @ x = b to float64 accuracy, with the shapes of numpy.linalg.solve.

    a is (..., n, n), and b is (n,) or (..., n, k). x is float64, or complex128 if a or b is complex. A matrix
    of either type in C or Fortran order is read in place; anything else is converted first. A matrix
    that is broadcast over several b is factored once. A stack gives at most one warning, which counts the
    systems concerned and names the first.

    Args:
        precision: that of the first factors. "auto" picks the fastest that is likely to succeed.
        assume: "auto" tries Cholesky where it may exist, "general" never, and "positive-definite" insists.
        fallback: whether factors that fail are followed by wider ones.
        threads: by default HALFSTEP_NUM_THREADS, OMP_NUM_THREADS, or one for each core. The result does not
            depend on it.
        force: return the best x, with a warning, even if a is singular or x fails the checks.
        accuracy: "standard" gives an x about as accurate as LAPACK's, or better. "full" refines until x is
            right to the last bit or two of its largest entry.
        errors: with "nan", a system that is singular, not as assumed, not finite or not solved gives an x of
            NaN and a warning instead of an exception, and the rest of a stack is solved.
        device: "cpu", "gpu", or "gpu:N" for one of `halfstep.adapters()`. A GPU updates factors in float16
            and float32, and stays attached for later calls. a, b and x are in the host's memory.
        report: return (x, Report) instead of x. A stack of a gives a list of them, and an empty a none. None
            stands in the place of a report whose x has NaN. x does not depend on this option.

    Raises:
        ValueError: for a wrong shape or type, a NaN or an infinity, or a size that memory cannot hold.
        numpy.linalg.LinAlgError: if a is singular or not as assumed, or no x passed the checks.
        RuntimeError: if there is no GPU, or it fails.
    """
    if errors not in ("raise", "nan"):
        raise ValueError(f'errors must be "raise" or "nan", not {errors!r}')
    gives_nan = errors == "nan"
    solver = new_solver(precision, assume, fallback, threads, force, accuracy, device)
    a = as_array(a, "a", 2)
    b = as_array(b, "b", 1)
    reports: Report | list[Report | None] | None
    if a.ndim > 2 or a.shape == (0, 0):
        x, messages, reports = solve_stack(solver, a, b, gives_nan, bool(report))
    elif b.ndim > 2:
        x, messages, reports = _solve_stack_of_b(solver, a, b, gives_nan, bool(report))
    else:
        x, messages, text = solver.solve(a, b, gives_nan, bool(report))
        reports = None if text is None else parse_report(text)
    if messages:
        warn(messages)
    return (x, reports) if report else x


def _solve_stack_of_b(
    solver: _native.Solver, a: Array, b: Array, gives_nan: bool, wants_report: bool
) -> tuple[Array, list[str], Report | None]:
    """One matrix with a stack of b is one system with many columns, unless some b must fail alone."""
    x, messages, text = solver.solve(a, side_by_side(b), gives_nan, wants_report)
    if gives_nan and x.size and np.isnan(x[0, 0]):
        x, messages, _ = solve_stack(solver, a, b, gives_nan, False)
        return x, messages, None
    return stacked_like(x, b), messages, None if text is None else parse_report(text)
