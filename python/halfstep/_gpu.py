"""The machine's GPUs, and the names by which calls choose one."""

import json
import re
from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Adapter:
    """One GPU, or a driver that emulates one. `device="gpu:N"` chooses the one with the number N."""

    number: int
    name: str
    kind: str
    """discrete, integrated or software."""
    driver: str
    bus: str | None
    memory_bytes: int
    binding_bytes: int
    """The largest tensor, other than a table, that it can hold."""
    bindings: int
    has_f64: bool
    has_i64: bool
    matrix_tiles: list[int]
    """The sides of its cooperative matrices that multiply float16 into float32."""
    subgroup: int


def adapters() -> list[Adapter]:
    """The machine's GPUs, the most capable kind first. The list is empty if it has none, or no driver."""
    return [Adapter(**fields) for fields in json.loads(_native.gpu_adapters())]


def choose(device: str, others: str = '"cpu"') -> tuple[bool, int | None]:
    """Whether device names a GPU, and its number if it gives one. An error lists the `others` too."""
    if device == "cpu":
        return False, None
    found = re.fullmatch(r"gpu(?::([0-9]{1,9}))?", device) if isinstance(device, str) else None
    if found is None:
        raise ValueError(f'device must be {others}, "gpu" or "gpu:N", not {device!r}')
    return True, None if found[1] is None else int(found[1])


def adapter_number(device: str) -> int | None:
    """The number of the GPU that device names, or None for the CPU."""
    is_gpu, number = choose(device)
    return (number or 0) if is_gpu else None
