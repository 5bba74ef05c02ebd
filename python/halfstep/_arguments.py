"""Checks arguments, and shows NumPy arrays and torch tensors to the native code without copying them."""

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native

Spec = tuple[int, int, str, int | None]
Floats = NDArray[np.float32]

_FLOAT32 = np.dtype(np.float32)
_FORMATS = {_FLOAT32: "f32", np.dtype(np.float16): "f16"}
_INDEX_TYPES = (np.dtype(np.int64), np.dtype(np.int32))


class Table(NamedTuple):
    """A table's memory, with its shape."""

    bytes: NDArray[np.uint8]
    spec: Spec
    is_tensor: bool


def check_threads(threads: int | None) -> int | None:
    if threads is not None and not 1 <= operator.index(threads) < 2**31:
        raise ValueError(f"threads must be a positive count of threads or None, not {threads}")
    return threads


def is_tensor(given: object) -> bool:
    # A program that has not imported torch has no tensors.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


def mark_changed(*arrays: Any) -> None:
    """Raise the version of those that are tensors, so that autograd refuses to use what it saved of them."""
    for array in arrays:
        if is_tensor(array) and not array.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(array)


def _shared(given: Any, name: str) -> tuple[NDArray[Any], bool]:
    """An array in the memory of `given`, and whether it holds bfloat16."""
    if isinstance(given, np.ndarray):
        return given, given.dtype.type.__name__ == "bfloat16" and given.dtype.isnative
    if not is_tensor(given):
        raise ValueError(f"{name} must be a NumPy array or a torch tensor, not {type(given).__name__}")
    torch = sys.modules["torch"]
    if not given.is_cpu or given.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor on the CPU, not {given.layout} on {given.device}")
    if given.dtype == torch.bfloat16:
        return given.detach().view(torch.int16).numpy(), True
    return given.detach().numpy(), False


def _check_in_place(array: NDArray[Any], name: str, writes: bool) -> None:
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned):
        raise ValueError(f"{name} is used in place, so it must be aligned and contiguous in C order")
    if writes and not flags.writeable:
        raise ValueError(f"{name} is read-only")


def table(given: object, name: str, writes: bool, padding: int | None = None) -> Table:
    array, is_bfloat16 = _shared(given, name)
    kind = "bf16" if is_bfloat16 else _FORMATS.get(array.dtype)
    if kind is None:
        raise ValueError(f"{name} must be float32, float16 or bfloat16, not {array.dtype}")
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have the shape (rows, dim) with dim > 0, not {array.shape}")
    _check_in_place(array, name, writes)
    return Table(array.view(np.uint8), (array.shape[0], array.shape[1], kind, padding), array is not given)


def _floats(given: object, name: str) -> Floats:
    array, is_bfloat16 = _shared(given, name)
    if array.dtype != _FLOAT32:
        raise ValueError(f"{name} must be float32, not {'bfloat16' if is_bfloat16 else array.dtype}")
    return array


def state(given: object, name: str, shape: tuple[int, ...]) -> Floats:
    array = _floats(given, name)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    _check_in_place(array, name, writes=True)
    return array


def gradient(given: object, name: str) -> Floats:
    """Rows that are contiguous, though they may lie apart."""
    array = _floats(given, name)
    if array.ndim != 2:
        raise ValueError(f"{name} must have the shape (bags, dim), not {array.shape}")
    in_place = array.flags.aligned and array.strides[1] == 4 and array.strides[0] >= 4 * array.shape[1]
    return array if in_place else array.copy()


def _vector(array: NDArray[Any], name: str) -> NDArray[Any]:
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, but its shape is {array.shape}")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def integers(given: object, name: str) -> NDArray[np.int32 | np.int64]:
    array, is_bfloat16 = _shared(given, name) if is_tensor(given) else (np.asarray(given), False)
    if array.dtype not in _INDEX_TYPES or is_bfloat16:
        if is_bfloat16 or (array.size and array.dtype.kind not in "iu"):
            raise ValueError(f"{name} must hold integers of up to 64 bits, not {array.dtype}")
        # The cap keeps a huge unsigned value out of range, instead of turning it negative.
        array = (np.minimum(array, np.uint64(2**63 - 1)) if array.dtype.kind == "u" else array).astype(
            np.int64
        )
    return _vector(array, name)


def _sample_weights(given: Any) -> Floats:
    """16-bit weights are widened, which is exact."""
    if isinstance(given, list | tuple):
        given = np.asarray(given, np.float32)
    array, is_bfloat16 = _shared(given, "weights")
    if is_bfloat16:
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    elif array.dtype not in _FORMATS:
        raise ValueError(f"weights must be float32, float16 or bfloat16, not {array.dtype}")
    return _vector(array.astype(np.float32, copy=False), "weights")


@functools.cache
def _torch_threads() -> _native.OpenMp:
    """They spin between torch's operations, so other threads would find no free core."""
    return _native.OpenMp(sys.modules["torch"]._C.__file__)


def batch(
    tables: list[Table],
    indices: object,
    offsets: object,
    lengths: object,
    mode: str,
    weights: object,
    threads: int | None,
    feature_tables: Sequence[int] = (0,),
) -> _native.Batch:
    if mode not in ("sum", "mean", "none"):
        raise ValueError(f"mode must be 'sum', 'mean' or 'none', not {mode!r}")
    if (offsets is not None) + (lengths is not None) != (mode != "none"):
        raise ValueError("give either offsets or lengths, or neither of them with mode='none'")
    return _native.Batch(
        integers(indices, "indices"),
        None if offsets is None else integers(offsets, "offsets"),
        None if lengths is None else integers(lengths, "lengths"),
        None if weights is None else _sample_weights(weights),
        mode == "mean",
        ([table.spec for table in tables], feature_tables),
        (check_threads(threads), _torch_threads() if tables[0].is_tensor else None),
    )
