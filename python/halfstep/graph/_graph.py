"""Graphs, and the steps that make up their programs."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _native
from .._arguments import check_threads
from .._embedding import Decay, Mode, Rounding
from .._native import Factors, Program, Step
from ._engine import Executable
from ._tensor import Tensor, operand
from ._values import Shape, as_bytes, converted, counts, type_name


class Uniform(NamedTuple):
    """Random first values between −bound and bound."""

    bound: float
    seed: int


@dataclass(frozen=True)
class Optimizer:
    """A rule and its settings, as for `halfstep.rowwise_adagrad`. lr may be a scalar tensor."""

    rule: Literal["sgd", "adagrad", "adam", "rowwise_adagrad", "rowwise_adam"]
    lr: Tensor | float
    eps: float = 1e-8
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    decay: Decay = "l2"
    rounding: Rounding = "stochastic"
    seed: int = 0


def sequence(*parts: Step | Program) -> Program:
    """One after another."""
    return Program(parts, None)


def repeat(count: int, *parts: Step | Program) -> Program:
    """One after another, count times."""
    return Program(parts, *counts(count, "a count"))


class Graph:
    """Tensors, and named programs that compute and change them. Building one computes nothing.

    Steps that are joined with `&` happen at once: they all see the variables as they were before.
    An operation that cannot take its types or shapes raises ValueError.
    """

    def __init__(self) -> None:
        self._graph = _native.Graph()

    def input(self, name: str, shape: Shape, dtype: DTypeLike = "f32") -> Tensor:
        """A tensor whose values come from the host, and are read where they lie."""
        return self._tensor(self._graph.input(name, type_name(dtype), counts(shape, "a shape")))

    def variable(
        self, name: str, shape: Shape, dtype: DTypeLike = "f32", init: ArrayLike | Uniform = 0.0
    ) -> Tensor:
        """A tensor that keeps its values between programs. init is a number, an array or a `Uniform`."""
        return self._declare(name, counts(shape, "a shape"), type_name(dtype), init)

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A tensor that never changes, by default in the type of its values."""
        array = np.asarray(values)
        return self._declare(None, array.shape, type_name(array.dtype if dtype is None else dtype), array)

    def per_replica(self, *names: str) -> None:
        """Give these streams a value for each replica, along a leading axis."""
        for name in names:
            self._graph.per_replica(name)

    def shard(self, table: Tensor) -> None:
        """Deal a table's rows out to the replicas, which then train it as one. Call it before `descend`."""
        self._graph.shard(table._handle)

    def replicas(self, dtype: DTypeLike = "f32") -> Tensor:
        """The number of replicas, as a scalar."""
        return self._apply("replicas").astype(dtype)

    def concatenate(self, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
        """Join tensors that differ only along axis."""
        axes = [part._axis(axis) for part in parts[:1]] or [0]
        return self._tensor(self._graph.apply("concatenate", [part._handle for part in parts], axes))

    def look_up(
        self,
        table: Tensor,
        indices: Tensor,
        mode: Mode = "sum",
        weights: Tensor | None = None,
        padding_idx: int | None = None,
    ) -> Tensor:
        """Rows of table as f32, pooled along the last axis of indices unless mode is "none"."""
        padding = None if padding_idx is None else counts(padding_idx, "padding_idx")[0]
        factors = None if weights is None else weights._handle
        return self._tensor(self._graph.look_up(table._handle, indices._handle, factors, mode, padding))

    def squared_loss(self, predicted: Tensor, targets: Tensor) -> Tensor:
        """The mean squared error."""
        return self._apply("squared_loss", predicted, targets)

    def logistic_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The mean binary cross-entropy of the sigmoid of logits."""
        return self._apply("logistic_loss", logits, targets)

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The mean cross-entropy of the softmax of logits, for probabilities or the numbers of classes."""
        return self._apply("cross_entropy", logits, targets)

    def factors(
        self, name: str, n: int, precision: str = "auto", assume: str = "auto", fallback: bool = True
    ) -> Factors:
        """A place for the factors of a matrix of order n, with the options of `halfstep.solve`."""
        return self._graph.factors(
            name, counts(n, "n")[0], _native.Solver(precision, assume, fallback, False, None)
        )

    def factor(self, factors: Factors, a: Tensor) -> Step:
        """Factor a, which is square, and f64 or c128."""
        return self._graph.factor(factors, a._handle)

    def solve(self, factors: Factors, b: Tensor) -> Tensor:
        """The verified solution for b, from the factors of an earlier step. b must be c128 if a is."""
        return self._tensor(self._graph.solve(factors, b._handle))

    def gradients(self, loss: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The gradient of loss by each of tensors. One that would pass through `solve` is refused."""
        return list(map(self._tensor, self._graph.gradients(loss._handle, [own._handle for own in tensors])))

    def descend(self, variable: Tensor, gradient: Tensor, optimizer: Optimizer) -> Step:
        """A step of the optimizer on one variable, whose state becomes variables too."""
        return self._graph.descend(variable._handle, gradient._handle, operand(optimizer.lr), optimizer)

    def minimize(self, loss: Tensor, variables: Sequence[Tensor], optimizer: Optimizer) -> Step:
        """A step of the optimizer on all of variables."""
        if not variables:
            raise ValueError("minimize needs a variable")
        pairs = zip(variables, self.gradients(loss, variables), strict=True)
        return functools.reduce(operator.and_, (self.descend(*pair, optimizer) for pair in pairs))

    def assign(self, target: Tensor, value: Tensor | float) -> Step:
        """Set a variable, or a slice of one."""
        value = value if isinstance(value, Tensor) else self.constant(value, target.dtype)
        return self._graph.assign(target._handle, value._handle)

    def write(self, name: str, target: Tensor) -> Step:
        """Set a variable, or a slice of one, from the host through a new stream."""
        return self._graph.write(name, target._handle)

    def read(self, name: str, value: Tensor) -> Step:
        """Send value to the host through a new stream."""
        return self._graph.read(name, value._handle)

    def program(self, name: str, *parts: Step | Program) -> None:
        """Add a program that runs its parts one after another."""
        self._graph.program(name, sequence(*parts))

    def compile(
        self, isa: str | None = None, tune: bool = False, optimize: bool = True, threads: int | None = None
    ) -> Executable:
        """Compile for an instruction set, by default this machine's. tune measures the candidate kernels."""
        return Executable(self._graph.compile(isa, tune, optimize, check_threads(threads)))

    def _declare(
        self, name: str | None, shape: Sequence[int], dtype: str, init: ArrayLike | Uniform
    ) -> Tensor:
        what = "a constant" if name is None else repr(name)
        if isinstance(init, int) and abs(init) > 2**53:
            # A single first value is kept as an f64, which would round this one.
            if dtype == "i64":
                init = np.full(shape, converted(np.asarray(init), what, dtype))
            else:
                init = float(converted(np.asarray(init), what, "f64"))
        if isinstance(init, Uniform | float | int):
            return self._tensor(self._graph.variable(name, dtype, shape, init))
        values = np.asarray(init)
        if values.shape != tuple(shape) or (values.dtype.kind == "c" and dtype != "c128"):
            raise ValueError(f"{what} is {dtype} {tuple(shape)}, not {values.dtype} {values.shape}")
        first_bytes = as_bytes(converted(values, what, dtype))
        return self._tensor(self._graph.variable(name, dtype, shape, first_bytes))

    def _apply(self, name: str, *tensors: Tensor) -> Tensor:
        return self._tensor(self._graph.apply(name, [own._handle for own in tensors], []))

    def _tensor(self, handle: _native.Tensor) -> Tensor:
        return Tensor(self._graph, handle)
