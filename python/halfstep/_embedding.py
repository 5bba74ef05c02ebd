"""Look-up and fused updates on tables that the caller owns: NumPy arrays or torch tensors."""

import itertools
import operator
import sys
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arguments, _native

if TYPE_CHECKING:
    from torch import Tensor
    from typing_extensions import Unpack

Array: TypeAlias = "NDArray[Any] | Tensor"
Vector: TypeAlias = "ArrayLike | Tensor"
Mode = Literal["sum", "mean", "none"]
Rounding = Literal["stochastic", "nearest", "truncate"]
Duplicates = Literal["sequential", "sum"]
Decay = Literal["l2", "decoupled"]

_steps = itertools.count()


class Options(TypedDict, total=False):
    """What every update takes. `rowwise_adagrad` describes them."""

    lengths: "Vector | None"
    mode: Mode
    weights: "Vector | None"
    lr: float
    weight_decay: float
    decay: Decay
    rounding: Rounding
    duplicates: Duplicates
    seed: int
    threads: int | None


@overload
def embedding_bag(
    w: NDArray[Any],
    indices: Vector,
    offsets: "Vector | None" = ...,
    mode: Mode = ...,
    weights: "Vector | None" = ...,
    threads: int | None = ...,
    *,
    lengths: "Vector | None" = ...,
) -> NDArray[np.float32]: ...
@overload
def embedding_bag(
    w: "Tensor",
    indices: Vector,
    offsets: "Vector | None" = ...,
    mode: Mode = ...,
    weights: "Vector | None" = ...,
    threads: int | None = ...,
    *,
    lengths: "Vector | None" = ...,
) -> "Tensor": ...
def embedding_bag(
    w: Array,
    indices: Vector,
    offsets: "Vector | None" = None,
    mode: Mode = "sum",
    weights: "Vector | None" = None,
    threads: int | None = None,
    *,
    lengths: "Vector | None" = None,
) -> Array:
    """Pool the rows of w in each bag of indices. Returns float32 (bags, dim), as a tensor if w is one.

    Args:
        w: the table, (rows, dim) in float32, float16 or bfloat16.
        offsets: where each bag starts, and where the last one ends. Or else give lengths.
        mode: "sum", "mean", or "none" for one row of output for each index, without offsets or lengths.
        weights: a factor for each index, in float32, float16 or bfloat16.
        threads: one for each core by default. The result does not depend on it.

    Raises:
        IndexError: for an index outside the table.
        ValueError: for any other bad input.
    """
    table = _arguments.table(w, "w", writes=False)
    if table.is_tensor and sys.modules["torch"].jit.is_tracing():
        raise RuntimeError("a trace would keep this result as a constant; use halfstep.torch.EmbeddingBags")
    batch = _arguments.batch([table], indices, offsets, lengths, mode, weights, threads)
    out = np.empty(batch.shape, np.float32)
    batch.look_up([table.bytes], out)
    if isinstance(w, np.ndarray):
        return out
    tensor: Tensor = sys.modules["torch"].from_numpy(out)
    return tensor


def rowwise_adagrad(
    w: Array,
    h: Array,
    g: Array,
    indices: Vector,
    offsets: "Vector | None" = None,
    *,
    eps: float = 1e-8,
    step: int | None = None,
    **options: "Unpack[Options]",
) -> None:
    """Take one step of row-wise Adagrad in place, from the gradient g of `embedding_bag`'s result.

    Args:
        w: the table, (rows, dim) in float32, float16 or bfloat16.
        h: its state, float32 (rows,), zeros at first.
        g: float32 (bags, dim). Its rows may lie further apart than dim.
        indices, offsets, lengths, mode, weights, threads: as in `embedding_bag`.
        lr: the learning rate, 0.01 by default. A positive one descends.
        weight_decay, decay: its amount, 0 by default, and its kind, "l2" (the default) or "decoupled".
        rounding: for a 16-bit table, "stochastic" (the default), "nearest" or "truncate".
        duplicates: a repeated row takes a step for each time ("sequential", the default), or one with the
            "sum" of its gradients.
        seed, step: these fix the stochastic rounding. By default seed is 0 and step advances with each call.

    Raises:
        IndexError: for an index outside the table.
        ValueError: for any other bad input. After either, w and h are unchanged.
    """
    _update("rowwise_adagrad", w, (h, "h"), None, g, indices, offsets, eps, (0.0, 0.0), step, **options)


def sgd(
    w: Array,
    g: Array,
    indices: Vector,
    offsets: "Vector | None" = None,
    *,
    step: int | None = None,
    **options: "Unpack[Options]",
) -> None:
    """Take one step of gradient descent in place. The arguments are those of `rowwise_adagrad`."""
    _update("sgd", w, None, None, g, indices, offsets, 1.0, (0.0, 0.0), step, **options)


def adagrad(
    w: Array,
    h: Array,
    g: Array,
    indices: Vector,
    offsets: "Vector | None" = None,
    *,
    eps: float = 1e-8,
    step: int | None = None,
    **options: "Unpack[Options]",
) -> None:
    """Take one step of Adagrad in place. As `rowwise_adagrad`, but h has the shape of w."""
    _update("adagrad", w, None, (h, "h"), g, indices, offsets, eps, (0.0, 0.0), step, **options)


def rowwise_adam(
    w: Array,
    m: Array,
    v: Array,
    g: Array,
    indices: Vector,
    offsets: "Vector | None" = None,
    *,
    step: int,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    **options: "Unpack[Options]",
) -> None:
    """Take one step of row-wise Adam in place. The other arguments are those of `rowwise_adagrad`.

    Args:
        m: the momentum, float32 in the shape of w, zeros at first.
        v: the mean square of each row's gradient, float32 (rows,), zeros at first.
        step: the number of earlier steps, which corrects m and v for their start from zero.
    """
    _update(
        "rowwise_adam",
        w,
        (v, "v"),
        (m, "m"),
        g,
        indices,
        offsets,
        eps,
        betas,
        operator.index(step),
        **options,
    )


def _update(
    rule: str,
    w: Array,
    of_rows: tuple[Array, str] | None,
    of_values: tuple[Array, str] | None,
    g: Array,
    indices: Vector,
    offsets: "Vector | None",
    eps: float,
    betas: tuple[float, float],
    step: int | None,
    *,
    lengths: "Vector | None" = None,
    mode: Mode = "sum",
    weights: "Vector | None" = None,
    lr: float = 0.01,
    weight_decay: float = 0.0,
    decay: Decay = "l2",
    rounding: Rounding = "stochastic",
    duplicates: Duplicates = "sequential",
    seed: int = 0,
    threads: int | None = None,
) -> None:
    if step is not None and not 0 <= operator.index(step) < 2**64:
        raise ValueError(f"step must be from 0 to 2**64 - 1, not {step}")
    seed = operator.index(seed) % 2**64
    optimizer = _native.Optimizer(rule, lr, eps, betas, weight_decay, decay, rounding, duplicates, seed)
    table = _arguments.table(w, "w", writes=True)
    row_state = of_rows and _arguments.state(*of_rows, table.spec[:1])
    value_state = of_values and _arguments.state(*of_values, table.spec[:2])
    gradient = _arguments.gradient(g, "g")
    batch = _arguments.batch([table], indices, offsets, lengths, mode, weights, threads)
    step = next(_steps) if step is None else step
    batch.update([(table.bytes, row_state, value_state)], gradient, optimizer, step)
    _arguments.mark_changed(w, of_rows and of_rows[0], of_values and of_values[0])
