"""The module that holds tables, pools their bags and trains them."""

import operator
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.parallel import DistributedDataParallel

from .. import _arguments, _native
from .._embedding import Decay, Duplicates, Rounding
from . import _distributed, _files, _operators, _updates
from ._backward import Gradient
from ._function import LookUp
from ._pooling import Bags, Pooling
from ._specs import to_feature_tables, to_specs
from ._table import FORMATS, Table, check_range
from ._waiting import Waiting

if TYPE_CHECKING:
    from typing_extensions import Self

Rule = Literal["rowwise_adagrad", "sgd", "adagrad", "rowwise_adam"]

# What ties a module to its process, optimizer and ranks. A copy starts without them.
_ATTACHMENTS = ("_waiting", "_ranks", "_ticket")


class EmbeddingBags(torch.nn.Module):
    """Embedding tables that train themselves at the end of each backward pass, with no gradient stored.

    The tables are buffers, so they are in `state_dict()` but not in `parameters()`. They start uniform within
    ±0.01. They do not change in `eval()` mode, under `no_grad()` or after `requires_grad_(False)`. With a
    `TableOptimizer`, updates wait for its `step()`.

    Args:
        tables: (rows, dim) for each table.
        dtype: torch.float16, torch.bfloat16 or torch.float32. The output is float32.
        lr, eps, betas, weight_decay, decay, rounding, duplicates: as in `halfstep.rowwise_adagrad` and
            `halfstep.rowwise_adam`. They are attributes, and can be set between steps.
        optimizer: the rule.
        mode: how a bag is pooled. `torch.nn.EmbeddingBag` defaults to "mean".
        padding_idx: a row that is left out of every bag, for all tables or for each.
        include_last_offset: whether offsets ends with the end of the last bag. `torch.nn.EmbeddingBag`
            defaults to False.
        accumulation_steps: how many backward passes make one update, as if they had been one batch.
        seed: fixes the stochastic rounding. By default it is drawn from torch's generator.
        feature_tables: the table of each feature, where features share tables. By default each table has one.
    """

    steps: torch.Tensor
    """The number of updates so far."""
    seed: torch.Tensor
    anchor: torch.nn.Parameter
    """An empty parameter that stands for the tables in autograd. It is not in `state_dict()`."""
    _waiting: Waiting
    _ranks: _distributed.Ranks | None
    _ticket: torch.Tensor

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
        feature_tables: Sequence[int] | None = None,
        _loaded: list[list[NDArray[np.uint8]]] | None = None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        if mode not in ("sum", "mean"):
            raise ValueError(f"mode must be 'sum' or 'mean', not {mode!r}")
        if operator.index(accumulation_steps) < 1:
            raise ValueError(f"accumulation_steps must be at least 1, not {accumulation_steps}")
        self._rule = optimizer
        self.lr = lr
        self.eps = eps
        self.betas = betas
        self.weight_decay = weight_decay
        self.decay = decay
        self.rounding = rounding
        self.duplicates = duplicates
        self.mode = mode
        self.include_last_offset = include_last_offset
        self.accumulation_steps = accumulation_steps
        self.anchor = _new_anchor()
        self._start_unattached()
        seed = int(torch.randint(2**63 - 1, ())) if seed is None else operator.index(seed)
        self.register_buffer("seed", torch.tensor((seed + 2**63) % 2**64 - 2**63))
        self.register_buffer("steps", torch.tensor(0))
        self._optimizer()

        specs = to_specs(tables, dtype, padding_idx)
        self.feature_tables = to_feature_tables(feature_tables, len(specs))
        parts = _loaded or _native.new_tables(specs, optimizer)
        self.tables = torch.nn.ModuleList(map(Table, specs, parts))
        if _loaded is None:
            for table in self._tables():
                table.weight.uniform_(-0.01, 0.01)
                if table.padding_idx is not None:
                    table.weight[table.padding_idx] = 0

    @classmethod
    def from_pretrained(
        cls,
        weight: torch.Tensor | Sequence[torch.Tensor],
        freeze: bool = True,
        dtype: torch.dtype | None = None,
        **options: Any,
    ) -> "Self":
        """A module with a copy of one matrix, or of one for each table. `options` are the constructor's.

        By default the tables keep the dtype of the matrices if they can have it, and are float32 otherwise.
        """
        matrices = [torch.as_tensor(own) for own in (weight if isinstance(weight, Sequence) else [weight])]
        for matrix in matrices:
            if matrix.ndim != 2 or matrix.is_complex():
                raise ValueError(
                    f"a weight must be a real matrix, not {matrix.dtype} of {tuple(matrix.shape)}"
                )
        if dtype is None:
            dtypes = {matrix.dtype for matrix in matrices}
            dtype = dtypes.pop() if len(dtypes) == 1 and dtypes <= FORMATS.keys() else torch.float32
        module = cls._from_shapes(
            [(len(matrix), matrix.shape[1]) for matrix in matrices], dtype=dtype, **options
        )
        module._copy_weights(matrices)
        return module.requires_grad_(not freeze)

    def weights(self) -> list[torch.Tensor]:
        """One tensor for each table, in the table's own memory."""
        return [table.weight for table in self._tables()]

    def forward(
        self,
        indices: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Pool each bag. Returns (batch, sum of the features' dims).

        All bags of the first feature come first, then those of the second, and so on. Without offsets,
        indices is (features, batch, length), or (batch, length) for one feature.
        """
        bags = self._to_bags(indices, offsets, per_sample_weights)
        trains = self.training and self.anchor.requires_grad
        anchor = self.anchor if trains else None
        if _operators.is_recording():
            paddings = [_operators.NO_PADDING if row is None else row for row in self._paddings()]
            ticket = self._ticket if trains else None
            settings = (self.weights(), paddings, list(self.feature_tables), self.mode)
            return cast(torch.Tensor, _operators.look_up(*bags, anchor, ticket, *settings))
        if not torch.is_grad_enabled():
            pooling = self._pooling()
            return pooling.look_up(pooling.check(bags))
        if trains and self._ranks is None:
            self._ranks = _distributed.ranks_of_copied_wrapper(self)
        return cast(torch.Tensor, LookUp.apply(anchor, bags.weights, bags, self))

    def step(self) -> None:
        """Apply the gradients that have accumulated, without waiting for `accumulation_steps` of them."""
        _updates.step(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tables, the settings and the optimizer's state as safetensors, which Rust reads too."""
        _files.save(self, os.fspath(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "Self":
        """The module that `save` wrote. `options` replace saved settings, such as `mode` or `lr`."""
        if fixed := options.keys() & {"dtype", "optimizer"}:
            raise TypeError(f"the file decides the {min(fixed)}; from_pretrained can change it afterwards")
        stored = _files.load(os.fspath(path))
        module = cls._from_shapes(stored.shapes, _loaded=stored.parts, **(stored.options | options))
        module.steps.fill_(stored.steps)
        return module

    def restore_huge_pages(self) -> bool:
        """Put the tables back on huge pages, which updates split after a fork. Returns whether it could."""
        parts = [part for table in self._tables() for part in table.parts() if part is not None]
        restored = [_native.restore_huge_pages(part) for part in parts]
        return all(restored)

    def extra_repr(self) -> str:
        return f"optimizer={self._rule!r}, lr={self.lr}, mode={self.mode!r}"

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name not in _ATTACHMENTS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "anchor" not in self._parameters:
            # Version 1 had no anchor and no features, and kept waiting gradients in a list.
            self._parameters = {**self._parameters, "anchor": _new_anchor()}
            self.feature_tables = tuple(range(len(self.tables)))
            vars(self).pop("_pending", None)
        self._start_unattached()
        # The tables move from torch's memory to huge pages, one at a time.
        for index, old in enumerate(self._tables()):
            if not old.weight.is_shared():  # type: ignore[no-untyped-call]
                spec = old.shared(writes=False).spec
                new = Table(spec, _native.new_tables([spec], self._rule)[0])
                new.load_state_dict(old.state_dict())
                self.tables[index] = new

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)  # type: ignore[no-untyped-call, unused-ignore]
        # `torch.jit.trace` finds a module's parameters this way.
        if not keep_vars:
            del destination[prefix + "anchor"]

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *others: Any
    ) -> None:
        if not metadata.get("assign_to_params_buffers"):
            for index, table in enumerate(self.weights()):
                name = f"{prefix}tables.{index}.weight"
                if isinstance(state_dict.get(name), torch.Tensor) and state_dict[name].shape == table.shape:
                    check_range(state_dict[name], table.dtype, name)
        self._waiting.drop(self.anchor)
        state_dict = {**state_dict, prefix + "anchor": self.anchor}
        super()._load_from_state_dict(state_dict, prefix, metadata, *others)  # type: ignore[no-untyped-call, unused-ignore]

    @classmethod
    def _from_shapes(cls, shapes: list[tuple[int, int]], **options: Any) -> "Self":
        return cls(shapes, **options)

    def _start_unattached(self) -> None:
        """Sets the `_ATTACHMENTS`."""
        self._waiting = Waiting()
        self._ranks = None
        self._ticket = _operators.new_ticket(self)

    def _tables(self) -> list[Table]:
        return cast(list[Table], list(self.tables))

    def _paddings(self) -> list[int | None]:
        return [table.padding_idx for table in self._tables()]

    def _pooling(self) -> Pooling:
        return Pooling(self.weights(), self._paddings(), self.feature_tables, self.mode)

    def _copy_weights(self, matrices: Sequence[torch.Tensor]) -> None:
        for table, matrix in zip(self.weights(), matrices, strict=True):
            if matrix.shape != table.shape:
                raise ValueError(
                    f"the weight must have the shape {tuple(table.shape)}, not {tuple(matrix.shape)}"
                )
            check_range(matrix, table.dtype, "weight")
            table.copy_(matrix.detach())

    def _to_bags(
        self, indices: torch.Tensor, offsets: torch.Tensor | None, weights: torch.Tensor | None
    ) -> Bags:
        if weights is not None and weights.dtype in (torch.float16, torch.bfloat16):
            weights = weights.float()
        if offsets is not None:
            if not self.include_last_offset:
                offsets = torch.cat([offsets, offsets.new_full((1,), indices.shape[0])])
            return Bags(indices, offsets, weights)
        shape = indices.shape
        # Under `torch.jit.trace` sizes are tensors, and a test of them would draw a warning.
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
            self._check_shapes(shape, weights)
        offsets = torch.arange(len(self.feature_tables) * shape[-2] + 1, device=indices.device) * shape[-1]
        return Bags(indices.reshape(-1), offsets, None if weights is None else weights.reshape(-1))

    def _check_shapes(self, shape: torch.Size, weights: torch.Tensor | None) -> None:
        features = len(self.feature_tables)
        if not (len(shape) == 3 and shape[0] == features or len(shape) == 2 and features == 1):
            raise ValueError(
                f"without offsets, indices must be ({features}, batch, length), not {tuple(shape)}"
            )
        if weights is not None and weights.shape != shape:
            raise ValueError(
                f"per_sample_weights must have the shape {tuple(shape)}, not {tuple(weights.shape)}"
            )

    def _optimizer(self) -> _native.Optimizer:
        return _native.Optimizer(
            self._rule,
            self.lr,
            self.eps,
            self.betas,
            self.weight_decay,
            self.decay,
            self.rounding,
            self.duplicates,
            int(self.seed) % 2**64,
        )

    def _update(self, gradient: Gradient) -> None:
        tables = self._tables()
        shared = [(table.shared(writes=True).bytes, *table.states()) for table in tables]
        gradient.batch.update(shared, gradient.values, self._optimizer(), int(self.steps))
        for table in tables:
            _arguments.mark_changed(table.weight, table.row_state, table.value_state)
        self.steps += 1


def _on_new_child(parent: torch.nn.Module, name: str, child: torch.nn.Module | None) -> None:
    """Runs whenever any module is given a child, since torch tells a module nothing of being wrapped."""
    if isinstance(parent, DistributedDataParallel) and name == "module" and child is not None:
        for path, module in child.named_modules():
            if isinstance(module, EmbeddingBags) and not _distributed.is_excluded(child, path, module):
                module._ranks = _distributed.adopt(parent, path, module)


torch.nn.modules.module.register_module_module_registration_hook(_on_new_child)


def _new_anchor() -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.empty(0, device="cpu"))
