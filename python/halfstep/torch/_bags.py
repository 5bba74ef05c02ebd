"""The module."""

import json
import operator
import os
from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _arguments, _native
from .._embedding import Decay, Duplicates, Rounding
from ._pooling import Pooling, pool
from ._table import DTYPES, FORMATS, Table

Rule = Literal["rowwise_adagrad", "sgd", "adagrad", "rowwise_adam"]


class EmbeddingBags(torch.nn.Module):
    """Embedding tables that train themselves during the backward pass, with no gradient stored.

    The tables are buffers, so they are in `state_dict()` but not in `parameters()`. They start uniform within
    ±0.01. In `eval()` mode and under `no_grad()` they do not change.

    Args:
        tables: (rows, dim) for each table.
        dtype: torch.float16, torch.bfloat16 or torch.float32. The output is float32.
        lr, eps, betas, weight_decay, decay, rounding, duplicates: as in `halfstep.rowwise_adagrad` and
            `halfstep.rowwise_adam`. They are attributes, and can be set between steps.
        optimizer: the rule.
        mode: how a bag is pooled.
        padding_idx: a row that is left out of every bag, for all tables or for each.
        include_last_offset: whether offsets ends with the end of the last bag. `torch.nn.EmbeddingBag`
            defaults to False.
        accumulation_steps: how many backward passes make one update, as if they had been one batch.
        seed: fixes the stochastic rounding. By default it is drawn from torch's generator.
    """

    steps: torch.Tensor
    """The number of updates so far."""
    seed: torch.Tensor

    def __init__(
        self,
        tables: Sequence[tuple[int, int]],
        dtype: torch.dtype = torch.float16,
        lr: float = 0.01,
        eps: float = 1e-8,
        *,
        optimizer: Rule = "rowwise_adagrad",
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        decay: Decay = "l2",
        rounding: Rounding = "stochastic",
        duplicates: Duplicates = "sum",
        mode: Literal["sum", "mean"] = "sum",
        padding_idx: int | Sequence[int | None] | None = None,
        include_last_offset: bool = True,
        accumulation_steps: int = 1,
        seed: int | None = None,
        _loaded: list[list[NDArray[np.uint8]]] | None = None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        if mode not in ("sum", "mean"):
            raise ValueError(f"mode must be 'sum' or 'mean', not {mode!r}")
        if operator.index(accumulation_steps) < 1:
            raise ValueError(f"accumulation_steps must be at least 1, not {accumulation_steps}")
        self._rule, self.lr, self.eps, self.betas = optimizer, lr, eps, betas
        self.weight_decay, self.decay, self.rounding, self.duplicates = (
            weight_decay,
            decay,
            rounding,
            duplicates,
        )
        self.mode, self.include_last_offset, self.accumulation_steps = (
            mode,
            include_last_offset,
            accumulation_steps,
        )
        self._pending: list[tuple[_native.Batch, _arguments.Floats]] = []
        seed = int(torch.randint(2**63 - 1, ())) if seed is None else operator.index(seed)
        self.register_buffer("seed", torch.tensor((seed + 2**63) % 2**64 - 2**63))
        self.register_buffer("steps", torch.tensor(0))
        self._optimizer()

        specs = _specs(tables, dtype, padding_idx)
        parts = _loaded or _native.new_tables(specs, optimizer)
        self.tables = torch.nn.ModuleList(map(Table, specs, parts))
        for table in [] if _loaded else self._tables():
            table.weight.uniform_(-0.01, 0.01)
            if table.padding_idx is not None:
                table.weight[table.padding_idx] = 0

    def weights(self) -> list[torch.Tensor]:
        """One tensor for each table, in the table's own memory."""
        return [table.weight for table in self._tables()]

    def forward(
        self,
        indices: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Pool each bag. Returns (batch, sum of dims).

        All bags of the first table come first, then those of the second, and so on. Without offsets,
        indices is (tables, batch, length), or (batch, length) for one table.
        """
        weights = per_sample_weights
        if offsets is None:
            indices, offsets, weights = self._flatten(indices, weights)
        elif not self.include_last_offset:
            offsets = torch.cat([offsets, offsets.new_tensor([len(indices)])])
        tables = [table.shared(writes=False) for table in self._tables()]
        batch = _arguments.batch(tables, indices, offsets, None, self.mode, weights, torch.get_num_threads())
        if not torch.is_grad_enabled():
            return pool(tables, batch)
        anchor = torch.empty(0, requires_grad=self.training)
        return cast(torch.Tensor, Pooling.apply(anchor, weights, self, tables, batch, (indices, offsets)))

    def step(self) -> None:
        """Apply the gradients that have accumulated, without waiting for `accumulation_steps` of them."""
        if self._pending:
            batches, gradients = zip(*self._pending, strict=True)
            self._update(batches[0].followed_by(batches[1:]), np.concatenate(gradients))
            self._pending.clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tables, the optimizer's settings and its state as safetensors, which Rust reads too."""
        tables = [(table.shared(writes=False), table.states()) for table in self._tables()]
        parts = [
            [table.bytes, *(s if s is None else s.view(np.uint8) for s in states)] for table, states in tables
        ]
        specs = [table.spec for table, _ in tables]
        _native.save_tables(os.fspath(path), specs, parts, self._optimizer(), int(self.steps))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "EmbeddingBags":
        """The module that `save` wrote. `options` are mode, include_last_offset and accumulation_steps."""
        parts, text = _native.load_tables(os.fspath(path))
        specs, settings, steps = json.loads(text)
        formats = {spec["format"] for spec in specs}
        if len(formats) > 1:
            raise ValueError(f"{path} mixes tables in {sorted(formats)}, but one module has one dtype")
        settings["optimizer"], settings["betas"] = settings.pop("rule"), tuple(settings["betas"])
        shapes, paddings = (
            [(spec["rows"], spec["dim"]) for spec in specs],
            [spec["padding"] for spec in specs],
        )
        module = cls(
            shapes, DTYPES[formats.pop()], padding_idx=paddings, _loaded=parts, **settings, **options
        )
        module.steps.fill_(steps)
        return module

    def extra_repr(self) -> str:
        return f"optimizer={self._rule!r}, lr={self.lr}, mode={self.mode!r}"

    def __getstate__(self) -> dict[str, Any]:
        # Like the `grad` of a parameter, gradients that wait for their update are not pickled.
        return {**super().__getstate__(), "_pending": []}  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Moves the tables from torch's memory to huge pages, one at a time."""
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        for index, old in enumerate(self._tables()):
            if not old.weight.is_shared():  # type: ignore[no-untyped-call]
                spec = old.shared(writes=False).spec
                new = Table(spec, _native.new_tables([spec], self._rule)[0])
                new.load_state_dict(old.state_dict())
                self.tables[index] = new

    def _tables(self) -> list[Table]:
        return cast(list[Table], list(self.tables))

    def _flatten(
        self, indices: torch.Tensor, weights: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
        shape, count = tuple(indices.shape), len(self.tables)
        if not (len(shape) == 3 and shape[0] == count or len(shape) == 2 and count == 1):
            raise ValueError(f"without offsets, indices must be ({count}, batch, length), not {shape}")
        if weights is not None and weights.shape != shape:
            raise ValueError(f"per_sample_weights must have the shape {shape}, not {tuple(weights.shape)}")
        offsets = torch.arange(count * shape[-2] + 1) * shape[-1]
        return indices.reshape(-1), offsets, None if weights is None else weights.reshape(-1)

    def _optimizer(self) -> _native.Optimizer:
        settings = (
            self.lr,
            self.eps,
            self.betas,
            self.weight_decay,
            self.decay,
            self.rounding,
            self.duplicates,
        )
        return _native.Optimizer(self._rule, *settings, int(self.seed) % 2**64)

    def _receive(self, batch: _native.Batch, gradient: _arguments.Floats) -> None:
        if self.accumulation_steps == 1 and not self._pending:
            self._update(batch, gradient)
            return
        batch.check_gradient(gradient)
        self._pending.append((batch, gradient.copy()))
        if len(self._pending) >= self.accumulation_steps:
            self.step()

    def _update(self, batch: _native.Batch, gradient: _arguments.Floats) -> None:
        tables = [(table.shared(writes=True).bytes, *table.states()) for table in self._tables()]
        batch.update(tables, gradient, self._optimizer(), int(self.steps))
        self.steps += 1


def _specs(
    tables: Sequence[tuple[int, int]], dtype: torch.dtype, padding_idx: int | Sequence[int | None] | None
) -> list[_arguments.Spec]:
    if dtype not in FORMATS:
        raise ValueError(f"dtype must be torch.float16, torch.bfloat16 or torch.float32, not {dtype}")
    paddings = list(padding_idx) if isinstance(padding_idx, Sequence) else [padding_idx] * len(tables)
    if len(paddings) != len(tables):
        raise ValueError(f"padding_idx has {len(paddings)} entries for {len(tables)} tables")
    specs = []
    for index, (shape, padding) in enumerate(zip(tables, paddings, strict=True)):
        if np.shape(shape) != (2,) or not all(0 < operator.index(size) < 2**63 for size in shape):
            raise ValueError(f"table {index} must be (rows, dim), both positive, not {shape}")
        rows, dim = map(operator.index, shape)
        if padding is not None and not -rows <= padding < rows:
            raise ValueError(f"padding_idx {padding} is outside the {rows} rows of table {index}")
        specs.append((rows, dim, FORMATS[dtype], None if padding is None else padding % rows))
    return specs
