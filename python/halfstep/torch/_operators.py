"""The look-up as custom operators, for `torch.jit.trace`, `torch.export` and `torch.compile`.

An operator takes only tensors and plain values. The backward pass therefore finds its module through a
ticket: a tensor with a random number, which means nothing in another process.
"""

import itertools
import secrets
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from .. import _arguments
from . import _updates
from ._backward import Gradient
from ._pooling import Bags, Pooling, weight_gradient

if TYPE_CHECKING:
    from ._bags import EmbeddingBags

NO_PADDING = -1

_modules: "weakref.WeakValueDictionary[int, EmbeddingBags]" = weakref.WeakValueDictionary()
_call_numbers = itertools.count()


def is_recording() -> bool:
    """Whether torch may be recording operations. It would see nothing of a look-up that is no operator."""
    is_tracing: bool = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
    return torch.compiler.is_compiling() or is_tracing or is_in_torch_dispatch_mode()


def new_ticket(module: "EmbeddingBags") -> torch.Tensor:
    number = secrets.randbits(63)
    _modules[number] = module
    return torch.tensor(number, device="cpu")


def _pooling(
    tables: Sequence[torch.Tensor], paddings: Sequence[int], feature_tables: Sequence[int], mode: str
) -> Pooling:
    return Pooling(tables, [None if row == NO_PADDING else row for row in paddings], feature_tables, mode)


@torch.library.custom_op("halfstep::look_up", mutates_args=())
def look_up(
    indices: torch.Tensor,
    offsets: torch.Tensor,
    weights: torch.Tensor | None,
    anchor: torch.Tensor | None,
    ticket: torch.Tensor | None,
    tables: Sequence[torch.Tensor],
    paddings: Sequence[int],
    feature_tables: Sequence[int],
    mode: str,
) -> torch.Tensor:
    """`anchor` and `ticket` are the module's if the tables are being trained."""
    pooling = _pooling(tables, paddings, feature_tables, mode)
    return pooling.look_up(pooling.check(Bags(indices, offsets, weights)))


@look_up.register_fake
def _shape_of_look_up(
    indices: torch.Tensor,
    offsets: torch.Tensor,
    weights: torch.Tensor | None,
    anchor: torch.Tensor | None,
    ticket: torch.Tensor | None,
    tables: Sequence[torch.Tensor],
    paddings: Sequence[int],
    feature_tables: Sequence[int],
    mode: str,
) -> torch.Tensor:
    bags = (offsets.shape[0] - 1) // len(feature_tables)
    width = sum(tables[table].shape[1] for table in feature_tables)
    return tables[0].new_empty((bags, width), dtype=torch.float32)


@torch.library.custom_op("halfstep::weight_gradient", mutates_args=())
def _weight_gradient(
    grad: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor,
    tables: Sequence[torch.Tensor],
    paddings: Sequence[int],
    feature_tables: Sequence[int],
    mode: str,
) -> torch.Tensor:
    pooling = _pooling(tables, paddings, feature_tables, mode)
    return weight_gradient(pooling.derivatives(Bags(indices, offsets, None)), grad)


@_weight_gradient.register_fake
def _shape_of_weight_gradient(grad: torch.Tensor, indices: torch.Tensor, *others: object) -> torch.Tensor:
    return grad.new_empty(indices.shape)


@torch.library.custom_op("halfstep::receive", mutates_args=())
def _receive(
    grad: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor,
    weights: torch.Tensor | None,
    ticket: torch.Tensor,
    call_number: int,
) -> torch.Tensor:
    """Hands a gradient to its module, and returns that of the anchor.

    `call_number` keeps a compiler from merging two calls that have the same input.
    """
    module = _modules.get(int(ticket))
    if module is None:
        raise RuntimeError(
            "a traced or exported model can train halfstep's tables only while their module lives"
        )
    # Compiled code uses the memory of the arguments again.
    bags = Bags(indices, offsets, weights).copy()
    values = _arguments.gradient(grad, "the gradient").copy()
    _updates.receive(module, Gradient(module._pooling().check(bags), values, bags))
    return grad.new_empty(0)


@_receive.register_fake
def _shape_of_receive(grad: torch.Tensor, *others: object) -> torch.Tensor:
    return grad.new_empty(0)


# A compiler could know the empty result without the call.
torch.fx.node.has_side_effect(torch.ops.halfstep.receive.default)


def _save(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    indices, offsets, weights, _anchor, ticket, tables, *settings = inputs
    ctx.settings = settings
    ctx.table_count = len(tables)
    needs_tables = weights is not None and weights.requires_grad
    ctx.save_for_backward(indices, offsets, weights, ticket, *(tables if needs_tables else []))


def _backward(ctx: Any, grad: torch.Tensor) -> tuple[Any, ...]:
    indices, offsets, weights, ticket, *tables = ctx.saved_tensors
    of_weights = None
    of_anchor = None
    if tables:
        of_weights = _weight_gradient(grad, indices, offsets, tables, *ctx.settings)
    if ticket is not None:
        of_anchor = _receive(grad, indices, offsets, weights, ticket, next(_call_numbers))
    return None, None, of_weights, of_anchor, None, [None] * ctx.table_count, None, None, None


look_up.register_autograd(_backward, setup_context=_save)
