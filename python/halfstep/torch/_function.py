"""The look-up in eager mode, as an autograd function.

Unlike the operator in `_operators`, it checks the bags once for both passes, and copies no gradient.
"""

import itertools
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd.function import once_differentiable

from .. import _arguments
from . import _updates
from ._backward import Gradient
from ._pooling import Bags, Derivative, weight_gradient

if TYPE_CHECKING:
    from ._bags import EmbeddingBags


class LookUp(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        anchor: torch.Tensor | None,
        weights: torch.Tensor | None,
        bags: Bags,
        module: "EmbeddingBags",
    ) -> torch.Tensor:
        """`anchor` is the module's if the tables are being trained, and `weights` are those of `bags`."""
        pooling = module._pooling()
        ctx.module = module
        ctx.batch = pooling.check(bags)
        ctx.bags = bags.copy() if module._ranks is not None else None
        if ctx.needs_input_grad[1]:
            # The rows are copied now, since another backward pass may train them before this one.
            ctx.save_for_backward(*itertools.chain(*pooling.derivatives(bags)))
        return pooling.look_up(ctx.batch)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        of_anchor = None
        of_weights = None
        if ctx.needs_input_grad[0]:
            values = _arguments.gradient(grad, "the gradient")
            _updates.receive(ctx.module, Gradient(ctx.batch, values, ctx.bags))
            of_anchor = grad.new_empty(0)
        if ctx.needs_input_grad[1]:
            saved = ctx.saved_tensors
            of_weights = weight_gradient(list(map(Derivative, saved[::2], saved[1::2])), grad)
        return of_anchor, of_weights, None, None
