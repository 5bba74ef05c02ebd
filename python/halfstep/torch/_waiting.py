"""Gradients that wait for their update, and how `zero_grad` and `GradScaler` reach them.

Both know only of parameters and their `grad`, so two small parameters stand in for the tables. The module's
anchor tells of `zero_grad`. The probe of a `TableOptimizer` tells of the loss scale. They cannot be one,
since the anchor is often in a dense optimizer too, and the scaler would then divide it twice.
"""

import math
import weakref

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ._backward import Gradient

# The probe's gradient before it is unscaled. It is too small to count in a norm that is clipped.
_PROBE_UNIT = 2.0**-40


class _Marker(torch.Tensor):
    """The anchor's `grad` while gradients wait. Being empty, it has to note when it is zeroed."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment, unused-ignore]
    is_zeroed = False

    def zero_(self) -> "_Marker":
        self.is_zeroed = True
        return self


class _StepWatch:
    """Notes, for as long as it lives, whether an optimizer that has the anchor takes a step."""

    def __init__(self, anchor: torch.Tensor) -> None:
        self.has_seen_step = False
        self._anchor = anchor
        this = weakref.proxy(self)
        hook = register_optimizer_step_post_hook(lambda optimizer, *_: this._note(optimizer))
        weakref.finalize(self, hook.remove)

    def _note(self, optimizer: torch.optim.Optimizer) -> None:
        for group in optimizer.param_groups:
            if any(parameter is self._anchor for parameter in group["params"]):
                self.has_seen_step = True


class Waiting:
    """The gradients of one module between their backward pass and their update."""

    def __init__(self) -> None:
        self.gradients: list[Gradient] = []
        self.dropped = 0
        """How many a `zero_grad` has dropped since the last update."""
        self._probe: torch.nn.Parameter | None = None
        self._marker: _Marker | None = None
        self._watch: _StepWatch | None = None

    @property
    def has_optimizer(self) -> bool:
        return self._probe is not None

    def add(self, gradient: Gradient) -> None:
        # The memory of the values may be the caller's, or be used again by autograd.
        self.gradients.append(Gradient(gradient.batch, gradient.values.copy()))
        if self._probe is not None and not np.isfinite(gradient.values).all():
            self._probe.grad = torch.full_like(self._probe, math.inf)

    def drop(self, anchor: torch.Tensor) -> None:
        self.gradients = []
        self.mark(anchor)
        if self._probe is not None:
            self._probe.grad = torch.full_like(self._probe, _PROBE_UNIT)

    def joined(self) -> Gradient:
        """All gradients as that of one batch, without the loss scale."""
        first, *others = self.gradients
        batch = first.batch
        values = first.values
        if others:
            batch = batch.followed_by([other.batch for other in others])
            values = np.concatenate([gradient.values for gradient in self.gradients])
        factor = self._unscaling()
        return Gradient(batch, values if factor == 1 else values * np.float32(factor))

    def make_probe(self) -> torch.nn.Parameter:
        if self._probe is None:
            self._probe = torch.nn.Parameter(torch.zeros(1, dtype=torch.float32, device="cpu"))
            self._probe.grad = torch.full_like(self._probe, _PROBE_UNIT)
        return self._probe

    def mark(self, anchor: torch.Tensor) -> None:
        """Let the anchor's `grad` show whether gradients wait."""
        self._marker = anchor.detach().new_empty(0).as_subclass(_Marker) if self.gradients else None
        self._watch = _StepWatch(anchor) if self.gradients else None
        anchor.grad = self._marker

    def was_zeroed(self, anchor: torch.Tensor) -> bool:
        """Whether the anchor has met a `zero_grad` since `mark`."""
        return self._marker is not None and (anchor.grad is None or self._marker.is_zeroed)

    def was_stepped(self) -> bool:
        """Whether a dense optimizer that has the anchor took a step since `mark`."""
        return self._watch is not None and self._watch.has_seen_step

    def _unscaling(self) -> float:
        """What a `GradScaler` has multiplied the probe's gradient by."""
        if self._probe is None or self._probe.grad is None:
            return 1.0
        factor = self._probe.grad.item() / _PROBE_UNIT
        # Without a scaler to skip the step, the update names the value that is not finite.
        return factor if math.isfinite(factor) else 1.0
