"""The look-up as an autograd function, whose backward pass trains the tables."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd.function import once_differentiable

from .. import _arguments, _native

if TYPE_CHECKING:
    from ._bags import EmbeddingBags


def pool(tables: list[_arguments.Table], batch: _native.Batch) -> torch.Tensor:
    out = torch.empty((batch.bags, sum(table.spec[1] for table in tables)), dtype=torch.float32, device="cpu")
    batch.look_up([table.bytes for table in tables], out.numpy())
    return out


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
            # The rows are copied now, since another backward pass may train them before this one.
            ctx.save_for_backward(*_derivatives(module, *bags))
        return pool(tables, batch)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        of_weights = None
        if ctx.needs_input_grad[1]:
            bags, rows = ctx.saved_tensors[::2], ctx.saved_tensors[1::2]
            grads = grad.split([own.shape[1] for own in rows], 1)  # type: ignore[no-untyped-call]
            of_weights = torch.cat([(r * g[b]).sum(1) for b, r, g in zip(bags, rows, grads, strict=True)])
        if ctx.trains:
            ctx.module._receive(ctx.batch, _arguments.gradient(grad, "the gradient"))
        return None, of_weights, None, None, None, None


def _derivatives(
    module: "EmbeddingBags", indices: torch.Tensor, offsets: torch.Tensor
) -> Iterator[torch.Tensor]:
    """For each table: the bag of each index, and that bag's derivative by the index's weight."""
    tables = module._tables()
    lengths = offsets.long().diff().view(len(tables), (len(offsets) - 1) // len(tables))
    own_indices = indices.long().split(lengths.sum(1).tolist())  # type: ignore[no-untyped-call]
    for table, own, own_lengths in zip(tables, own_indices, lengths, strict=True):
        bag = torch.repeat_interleave(own_lengths)
        counts = own != (-1 if table.padding_idx is None else table.padding_idx)
        rows = torch.where(counts[:, None], table.weight[own].float(), 0)
        if module.mode == "mean":
            rows /= bag[counts].bincount(minlength=len(own_lengths)).clamp(min=1)[bag, None]
        yield from (bag, rows)
