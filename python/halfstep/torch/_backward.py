"""Holds a module's gradients until the backward pass that brought them has ended.

By then nothing in the pass still reads the tables. It is also known whether the pass was meant to train them:
`backward()` adds to the `grad` of the module's anchor, and `torch.autograd.grad` does not.
"""

import sys
import weakref
from collections.abc import Callable
from typing import NamedTuple, ParamSpec

import torch

from .. import _arguments, _native
from ._pooling import Bags

_Arguments = ParamSpec("_Arguments")


class Gradient(NamedTuple):
    """The gradient by the output of one call."""

    batch: _native.Batch
    values: _arguments.Floats
    bags: Bags | None = None
    """A copy of the call's input, where other ranks need it."""


class BackwardPass:
    """What one backward pass brings to one module."""

    def __init__(self, anchor: torch.Tensor, accept: Callable[[list[Gradient]], None]) -> None:
        self.gradients: list[Gradient] = []
        self._accept = accept
        self._trains = False
        # The hook must not keep this object alive: a pass that fails never reaches its end.
        this = weakref.proxy(self)
        hook = anchor.register_post_accumulate_grad_hook(lambda _: this._note_training())  # type: ignore[no-untyped-call, unused-ignore]
        self._remove_hook = weakref.finalize(self, hook.remove)
        # Queueing twice puts the end after DistributedDataParallel's, which our errors must not cut off.
        _at_end_of_pass(lambda: _at_end_of_pass(uncompiled(self._end)))

    def _note_training(self) -> None:
        self._trains = True

    def _end(self) -> None:
        self._remove_hook()
        if self._trains:
            self._accept(self.gradients)


# By the number of the pass and the anchor. Autograd keeps each alive for as long as its pass runs.
_passes: weakref.WeakValueDictionary[tuple[int, int], BackwardPass] = weakref.WeakValueDictionary()


def hold(gradient: Gradient, anchor: torch.Tensor, accept: Callable[[list[Gradient]], None]) -> None:
    """Call this within a backward pass. If the pass trains, `accept` gets all its gradients at its end."""
    key = (torch._C._current_graph_task_id(), id(anchor))
    current = _passes.get(key)
    if current is None:
        current = _passes[key] = BackwardPass(anchor, accept)
    current.gradients.append(gradient)


def uncompiled(function: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """Keeps `torch.compile` from tracing the NumPy calls in `function`, without importing the compiler."""
    if "torch._dynamo" in sys.modules:
        function = torch.compiler.disable(function)  # type: ignore[no-untyped-call, unused-ignore]
    return function


def _at_end_of_pass(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)
