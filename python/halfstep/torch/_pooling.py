"""The look-up as an autograd function, whose backward pass trains the tables."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from .. import _arguments, _native

if TYPE_CHECKING:
    from ._bags import EmbeddingBags


def pool(tables: list[_arguments.Table], batch: _native.Batch) -> torch.Tensor:
    out = np.empty((batch.bags, sum(table.spec[1] for table in tables)), np.float32)
    batch.look_up([table.bytes for table in tables], out)
    return torch.from_numpy(out)


class Pooling(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        anchor: torch.Tensor,
        weights: torch.Tensor | None,
        module: "EmbeddingBags",
        tables: list[_arguments.Table],
        batch: _native.Batch,
        bags: tuple[torch.Tensor, torch.Tensor],
    ) -> torch.Tensor:
        """The tables are no inputs, so `anchor` is what requires a gradient if they are being trained."""
        ctx.module, ctx.batch, ctx.trains = module, batch, anchor.requires_grad
        if weights is not None and weights.requires_grad:
            ctx.save_for_backward(*bags)
        return pool(tables, batch)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        of_weights = _gradient_of_weights(ctx.module, grad, *ctx.saved_tensors) if ctx.needs_input_grad[1] else None
        if ctx.trains:
            ctx.module._receive(ctx.batch, _arguments.gradient(grad, "the gradient"))
        return None, of_weights, None, None, None, None


def _gradient_of_weights(
    module: "EmbeddingBags", grad: torch.Tensor, indices: torch.Tensor, offsets: torch.Tensor
) -> torch.Tensor:
    """For each index, its row times its bag's gradient."""
    tables = module._tables()
    lengths = offsets.long().diff().view(len(tables), -1)
    own_indices = indices.long().split(lengths.sum(1).tolist())  # type: ignore[no-untyped-call]
    own_grads = grad.split([table.weight.shape[1] for table in tables], 1)  # type: ignore[no-untyped-call]
    pieces = []
    for table, rows, own_grad, own_lengths in zip(tables, own_indices, own_grads, lengths, strict=True):
        bag = own_lengths.repeat_interleave()
        counts = rows != (-1 if table.padding_idx is None else table.padding_idx)
        piece = torch.where(counts, (table.weight[rows].float() * own_grad[bag]).sum(1), 0)
        if module.mode == "mean":
            piece /= bag[counts].bincount(minlength=len(own_lengths)).clamp(min=1)[bag]
        pieces.append(piece)
    return torch.cat(pieces)
