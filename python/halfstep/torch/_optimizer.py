"""An optimizer through which schedulers and loss scaling reach the tables."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from ._backward import uncompiled
from ._bags import EmbeddingBags

_SETTINGS = ("lr", "eps", "betas", "weight_decay")


class TableOptimizer(torch.optim.Optimizer):
    """Makes the updates of the tables in `module` wait for `step()`.

    Each `EmbeddingBags` or `Embedding` within `module` becomes one parameter group, with its own rule and its
    `lr`, `eps`, `betas` and `weight_decay`. All gradients since the last `step()` or `zero_grad()` make one
    update, whatever `accumulation_steps` is. The rule's state stays in the module's `state_dict()`.
    """

    def __init__(self, module: torch.nn.Module) -> None:
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"TableOptimizer takes a module that holds tables, not {type(module).__name__}")
        self._modules = [own for own in module.modules() if isinstance(own, EmbeddingBags)]
        if not self._modules:
            raise ValueError(f"this {type(module).__name__} holds no EmbeddingBags or Embedding of halfstep")
        # What each module's settings were when it last agreed with its group.
        self._agreed = [_settings_of(own) for own in self._modules]
        pairs = zip(self._modules, self._agreed, strict=True)
        groups = [{"params": [own._waiting.make_probe()], **settings} for own, settings in pairs]
        super().__init__(groups, dict(self._agreed[0]))

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Apply the gradients that wait, which are then gone."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        uncompiled(self._update_tables)()
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients that wait."""
        for module in self._modules:
            module._waiting.drop(module.anchor)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if len(self.param_groups) == len(self._modules):
            raise ValueError(
                "TableOptimizer updates only tables; give dense parameters an optimizer of their own"
            )
        super().add_param_group(param_group)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_modules": self._modules, "_agreed": self._agreed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for module, group in zip(self._modules, self.param_groups, strict=True):
            group["params"] = [module._waiting.make_probe()]

    def _update_tables(self) -> None:
        for module, group, agreed in zip(self._modules, self.param_groups, self._agreed, strict=True):
            for name in _SETTINGS:
                # A setting may have been changed on either side.
                if getattr(module, name) != agreed[name]:
                    group[name] = getattr(module, name)
                value = group[name]
                agreed[name] = value.item() if isinstance(value, torch.Tensor) else value
                setattr(module, name, agreed[name])
            module.step()


def dense_parameters(module: torch.nn.Module) -> Iterator[torch.nn.Parameter]:
    """`module.parameters()` without the empty ones that stand for halfstep's tables."""
    anchors = {id(own.anchor) for own in module.modules() if isinstance(own, EmbeddingBags)}
    return (parameter for parameter in module.parameters() if id(parameter) not in anchors)


def _settings_of(module: EmbeddingBags) -> dict[str, Any]:
    return {name: getattr(module, name) for name in _SETTINGS}
