"""Training under `DistributedDataParallel`.

An update is deterministic. So the ranks start from equal tables, each applies the gradients of all, and the
tables stay equal without being sent again.
"""

import weakref

import numpy as np
import torch
import torch.distributed
from numpy.typing import NDArray
from torch.nn.parallel import DistributedDataParallel

from ._backward import Gradient
from ._pooling import Bags, Pooling

# The indices, offsets, sample weights and gradient of one call.
_Message = tuple[NDArray[np.generic], NDArray[np.generic], NDArray[np.float32] | None, NDArray[np.float32]]


class Ranks:
    """The ranks that train one module together, for as long as their wrapper lives."""

    def __init__(self, wrapper: DistributedDataParallel) -> None:
        self._wrapper = weakref.ref(wrapper)

    def gather(self, gradients: list[Gradient], pooling: Pooling) -> list[Gradient]:
        """For each call in a backward pass, the mean over the ranks as one batch."""
        wrapper = self._wrapper()
        if wrapper is None:
            return gradients
        if wrapper._join_config.enable:
            raise RuntimeError(
                "halfstep's tables need every rank in each backward pass, so Join cannot be used"
            )
        size = torch.distributed.get_world_size(wrapper.process_group)
        of_ranks: list[list[_Message]] = [[] for _ in range(size)]
        own = [_to_message(gradient) for gradient in gradients]
        torch.distributed.all_gather_object(of_ranks, own, wrapper.process_group)

        means = []
        for call in range(max(map(len, of_ranks))):
            messages = [of_rank[call] for of_rank in of_ranks if call < len(of_rank)]
            first, *others = (pooling.check(_to_bags(message)) for message in messages)
            values = np.concatenate([values for *_, values in messages])
            values /= size
            means.append(Gradient(first.followed_by(others), values))
        return means


def is_excluded(model: torch.nn.Module, path: str, module: torch.nn.Module) -> bool:
    """Whether the user has told the wrapper of `model` to ignore the tables, so each rank keeps its own."""
    ignored = getattr(model, "_ddp_params_and_buffers_to_ignore", ())
    return all(
        name in ignored for name, _ in module.get_submodule("tables").named_buffers(_join(path, "tables"))
    )


def adopt(wrapper: DistributedDataParallel, path: str, module: torch.nn.Module) -> Ranks:
    """Take a module out of the hands of a wrapper that is being built, and make it equal on all ranks."""
    first_rank = torch.distributed.get_global_rank(wrapper.process_group, 0)
    for name, buffer in module.named_buffers(path):
        wrapper.parameters_to_ignore.add(name)
        torch.distributed.broadcast(buffer, first_rank, wrapper.process_group)
    # The wrapper would wait for the anchor's gradient, which tables in eval() lack. Yet it refuses
    # a model without any parameter.
    if any(parameter.requires_grad and parameter.numel() for parameter in wrapper._module_parameters):
        wrapper.parameters_to_ignore.add(_join(path, "anchor"))
    return Ranks(wrapper)


def ranks_of_copied_wrapper(module: torch.nn.Module) -> Ranks | None:
    """A wrapper that was unpickled is never built. It is found when it runs `module`."""
    wrapper = DistributedDataParallel._get_active_ddp_module()  # type: ignore[no-untyped-call]
    if wrapper is None:
        return None
    for path, own in wrapper.module.named_modules():
        if own is module and not is_excluded(wrapper.module, path, module):
            return Ranks(wrapper)
    return None


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _to_message(gradient: Gradient) -> _Message:
    if gradient.bags is None:
        raise RuntimeError(
            "this call of halfstep's tables was made before DistributedDataParallel wrapped them"
        )
    indices, offsets, weights = gradient.bags
    return indices.numpy(), offsets.numpy(), None if weights is None else weights.numpy(), gradient.values


def _to_bags(message: _Message) -> Bags:
    indices, offsets, weights, _ = message
    as_tensor = torch.from_numpy
    return Bags(as_tensor(indices), as_tensor(offsets), None if weights is None else as_tensor(weights))
