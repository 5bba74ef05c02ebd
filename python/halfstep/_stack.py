"""Stacks of systems: from NumPy's broadcasting to the solver's order, where each a has its b's in a row."""

import math

import numpy as np

from . import _native
from ._matrices import Array, side_by_side, stacked_like
from ._report import Report, parse_report

# How many systems of a stack, the number of the first, and what is the matter with it.
Affected = tuple[int, int, str] | None


class _Broadcast:
    """The axes of a stack, reordered so that those along which a is broadcast come last."""

    def __init__(self, of_a: tuple[int, ...], of_b: tuple[int, ...]) -> None:
        self.shape = of_a if of_a == of_b or not of_b else np.broadcast_shapes(of_a, of_b)
        padded = (1,) * (len(self.shape) - len(of_a)) + of_a
        self._axes = sorted(range(len(padded)), key=lambda axis: padded[axis] != self.shape[axis])
        self._reordered = tuple(self.shape[axis] for axis in self._axes)

    def gather(self, b: Array) -> Array:
        """The b of each system in the solver's order, or the only b."""
        each = b.shape[-2:]
        if b.size == math.prod(each):
            return np.ascontiguousarray(b).reshape(1, *each)
        if b.shape[:-2] != self.shape:
            b = np.broadcast_to(b, self.shape + each)
        return np.ascontiguousarray(b.transpose(*self._axes, -2, -1)).reshape(-1, *each)

    def scatter(self, values: Array, each: tuple[int, ...]) -> Array:
        """Values in the solver's order as a stack in NumPy's, with the shape `each` for every system."""
        stack = values.reshape(self._reordered + each)
        if self._axes == sorted(self._axes):
            return stack
        return np.ascontiguousarray(np.moveaxis(stack, range(len(self._axes)), self._axes))

    def renumber(self, system: int) -> int:
        """The place in the flattened stack of the system that the solver knows by this number."""
        indices = np.unravel_index(system, self._reordered)
        steps = (math.prod(self.shape[axis + 1 :]) for axis in self._axes)
        return sum(int(index) * step for index, step in zip(indices, steps, strict=True))


def solve_stack(
    solver: _native.Solver, a: Array, b: Array, gives_nan: bool, wants_reports: bool
) -> tuple[Array, list[str], list[Report | None]]:
    """Returns x, at most one warning, and the reports of the flattened stack if they are wanted."""
    n = a.shape[-1]
    columns = _columns(a, b)
    broadcast = _Broadcast(a.shape[:-2], columns.shape[:-2])
    each = b.shape[-2:]
    count = math.prod(broadcast.shape)
    if count * math.prod(each) == 0:
        return np.empty(broadcast.shape + each, np.result_type(a, b)), [], []

    matrices = np.ascontiguousarray(a).reshape(-1, n, n)
    x, failed, warned, texts = solver.solve_stack(
        matrices, broadcast.gather(columns), gives_nan, wants_reports, broadcast.renumber
    )
    sentences = []
    for affected, predicate in (failed, "gave NaN"), (warned, "may be inaccurate"):
        if affected is not None:
            how_many, first, message = affected
            sentences.append(describe(how_many, count, predicate, broadcast.renumber(first), message))
    reports = []
    if wants_reports:
        in_order = broadcast.scatter(np.array(texts, object), ()).flat
        reports = [None if text is None else parse_report(text) for text in in_order]
    return broadcast.scatter(x, each), [". ".join(sentences)] if sentences else [], reports


def solve_with_conditions(solver: _native.Solver, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Returns x, and for each system its rcond and whether it is verified. One matrix is one system."""
    n = a.shape[-1]
    columns = _columns(a, b)
    broadcast = _Broadcast(a.shape[:-2], columns.shape[:-2])
    each = b.shape[-2:]
    if math.prod(broadcast.shape + each) == 0:
        return np.empty(broadcast.shape + each, np.result_type(a, b)), np.ones(0), np.ones(0, bool)
    if a.ndim == 2:
        x, _, text = solver.solve(a, side_by_side(b), False, True)
        assert text is not None
        report = parse_report(text)
        return stacked_like(x, b), np.array(report.rcond), np.array(report.verified)
    matrices = np.ascontiguousarray(a).reshape(-1, n, n)
    x, rconds, verified = solver.solve_with_conditions(
        matrices, broadcast.gather(columns), broadcast.renumber
    )
    return broadcast.scatter(x, each), broadcast.scatter(rconds, ()), broadcast.scatter(verified, ())


def describe(how_many: int, count: int, predicate: str, first: int, message: str) -> str:
    return (
        f"{how_many} of {count} systems of the stack {predicate}; "
        f"the first is system {first} (counting from 0): {message}"
    )


def _columns(a: Array, b: Array) -> Array:
    """b with an axis for its columns, if its shape fits."""
    n = a.shape[-1]
    columns = b[:, np.newaxis] if b.ndim == 1 else b
    if a.shape[-2] != n or columns.shape[-2] != n:
        hint = "" if a.shape[-2] == n else "; lstsq takes one matrix of any shape"
        raise ValueError(
            f"a must be (..., n, n) and b (n,) or (..., n, k), not {a.shape} and {b.shape}{hint}"
        )
    return columns
