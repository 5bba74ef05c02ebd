"""Tensors, with NumPy's operators."""

import math
import operator
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from .. import _native
from ._values import Shape, counts, type_name


def _unary(name: str, text: str) -> Callable[["Tensor"], "Tensor"]:
    def method(self: "Tensor") -> "Tensor":
        return self._apply(name)

    method.__doc__ = text
    return method


def _binary(name: str, swapped: bool = False) -> Callable[["Tensor", "Tensor | float"], "Tensor"]:
    def method(self: "Tensor", other: "Tensor | float") -> "Tensor":
        pair = self._handle, operand(other)
        return Tensor(self._graph, self._graph.binary(name, *(pair[::-1] if swapped else pair)))

    return method


def operand(given: "Tensor | float") -> _native.Tensor | float:
    if getattr(given, "ndim", 0) and not isinstance(given, Tensor):
        raise ValueError("an array must first become a tensor, through Graph.constant or Graph.input")
    return given._handle if isinstance(given, Tensor) else float(given)


class Tensor:
    """A value of a graph. It has a `dtype` and a `shape`, and no values until a program runs."""

    # Makes NumPy's scalars and arrays leave their operators to this class.
    __array_ufunc__ = None

    def __init__(self, graph: _native.Graph, handle: _native.Tensor) -> None:
        self._graph, self._handle = graph, handle
        self.dtype, shape = graph.describe(handle)
        self.shape = tuple(shape)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {self.shape})"

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while its graph is being built")

    __add__ = _binary("add")
    __radd__ = _binary("add", swapped=True)
    __sub__ = _binary("subtract")
    __rsub__ = _binary("subtract", swapped=True)
    __mul__ = _binary("multiply")
    __rmul__ = _binary("multiply", swapped=True)
    __truediv__ = _binary("divide")
    __rtruediv__ = _binary("divide", swapped=True)
    __gt__ = _binary("greater")
    __lt__ = _binary("greater", swapped=True)
    equal = _binary("equal")
    maximum = _binary("maximum")
    minimum = _binary("minimum")
    gate = _binary("gate")

    __neg__ = _unary("negate", "−x.")
    abs = _unary("abs", "|x|.")
    square = _unary("square", "x².")
    sqrt = _unary("sqrt", "√x.")
    exp = _unary("exp", "eˣ.")
    log = _unary("log", "The natural logarithm.")
    tanh = _unary("tanh", "The hyperbolic tangent.")
    sigmoid = _unary("sigmoid", "1 / (1 + e⁻ˣ).")
    relu = _unary("relu", "max(x, 0).")
    softplus = _unary("softplus", "ln(1 + eˣ).")
    softmax = _unary("softmax", "The softmax along the last axis.")
    log_softmax = _unary("log_softmax", "The logarithm of the softmax along the last axis.")
    stop_gradient = _unary("stop_gradient", "The same values, with no gradient flowing back through them.")
    pair_products = _unary("pair_products", "The inner products of all pairs along axis 1 of 3.")
    all_reduce = _unary("all_reduce", "The sum over all replicas.")
    __abs__ = abs

    def __matmul__(self, other: "Tensor") -> "Tensor":
        return Tensor(self._graph, self._graph.apply("matmul", [self._handle, other._handle], []))

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "Tensor":
        """Integers, and slices with a step of one."""
        result, shape = self, []
        parts = index if isinstance(index, tuple) else (index,)
        for axis, part in enumerate(parts):
            places = range(self.shape[self._axis(axis)])[part]
            if isinstance(places, int):
                places = range(places, places + 1)
            elif places.step == 1:
                shape.append(len(places))
            else:
                raise ValueError(f"a slice must have a step of 1, not {places.step}")
            result = result._apply("slice", axis, places.start, places.stop)
        return result.reshape((*shape, *self.shape[len(parts) :]))

    def sum(self, axis: int | None = None) -> "Tensor":
        """The sum along one axis, or of all values."""
        return self._reduce("sum", axis)

    def mean(self, axis: int | None = None) -> "Tensor":
        """The mean along one axis, or of all values."""
        return self._reduce("mean", axis)

    def max(self, axis: int | None = None) -> "Tensor":
        """The largest value along one axis, or of all."""
        return self._reduce("max", axis)

    def reshape(self, shape: Shape, *more: int) -> "Tensor":
        """The same values in another shape, in which one length may be −1."""
        lens = [*([shape] if isinstance(shape, int) else shape), *more]
        if lens.count(-1) == 1 and 0 not in lens:
            lens[lens.index(-1)] = math.prod(self.shape) // -math.prod(lens)
        return self._apply("reshape", *counts(lens, "a shape"))

    def broadcast(self, shape: Shape) -> "Tensor":
        """Repeats it along new leading axes, and along those of length one."""
        return self._apply("broadcast", *counts(shape, "a shape"))

    def transpose(self, *axes: int) -> "Tensor":
        """Puts the axes in this order, or reverses them."""
        return self._apply("permute", *map(self._axis, axes or reversed(range(len(self.shape)))))

    @property
    def T(self) -> "Tensor":
        """The axes reversed."""
        return self.transpose()

    def astype(self, dtype: DTypeLike) -> "Tensor":
        """The values in another type."""
        return Tensor(self._graph, self._graph.cast(self._handle, type_name(dtype)))

    def _reduce(self, name: str, axis: int | None) -> "Tensor":
        return self._apply(name) if axis is None else self._apply(name, self._axis(axis))

    def _axis(self, axis: Any) -> int:
        if not -len(self.shape) <= operator.index(axis) < len(self.shape):
            raise ValueError(f"{self} has no axis {axis}")
        return operator.index(axis) % len(self.shape)

    def _apply(self, name: str, *numbers: int) -> "Tensor":
        return Tensor(self._graph, self._graph.apply(name, [self._handle], numbers))
