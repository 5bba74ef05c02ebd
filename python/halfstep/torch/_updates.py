"""Decides when a module's gradients are applied, kept waiting or dropped."""

import functools
import warnings
from typing import TYPE_CHECKING

from . import _backward
from ._backward import Gradient

if TYPE_CHECKING:
    from ._bags import EmbeddingBags


def receive(module: "EmbeddingBags", gradient: Gradient) -> None:
    """Called within a backward pass, for each call of the module that the pass reaches."""
    waiting = module._waiting
    # Passes may accumulate over several steps of a dense optimizer, each of which ends with a `zero_grad`.
    spans_dense_steps = not waiting.has_optimizer and waiting.was_stepped()
    if waiting.was_zeroed(module.anchor) and not spans_dense_steps:
        waiting.dropped += len(waiting.gradients)
        waiting.drop(module.anchor)
        if not waiting.has_optimizer and waiting.dropped >= 2 * module.accumulation_steps:
            warnings.warn(
                f"zero_grad() keeps dropping the tables' gradients before {module.accumulation_steps} have "
                "accumulated, so the tables do not learn",
                stacklevel=1,
            )
    if module.anchor.requires_grad:
        _backward.hold(gradient, module.anchor, functools.partial(_accept, module))


def step(module: "EmbeddingBags") -> None:
    """Make one update of all gradients that wait."""
    waiting = module._waiting
    # In `dense.step(); dense.zero_grad(); tables.step()`, that `zero_grad` is not meant for the tables.
    is_dropped = waiting.was_zeroed(module.anchor) and not waiting.was_stepped()
    if waiting.gradients and not is_dropped:
        module._update(waiting.joined())
        waiting.dropped = 0
    waiting.drop(module.anchor)


def _accept(module: "EmbeddingBags", gradients: list[Gradient]) -> None:
    """Called at the end of a backward pass that trains."""
    waiting = module._waiting
    try:
        if module._ranks is not None:
            gradients = module._ranks.gather(gradients, module._pooling())
        for gradient in gradients:
            if waiting.has_optimizer:
                waiting.add(gradient)
            elif module.accumulation_steps == 1 and not waiting.gradients:
                module._update(gradient)
            else:
                gradient.batch.check_gradient(gradient.values)
                waiting.add(gradient)
                if len(waiting.gradients) >= module.accumulation_steps:
                    step(module)
    finally:
        waiting.mark(module.anchor)
