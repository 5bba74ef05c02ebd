"""One table's tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _arguments

FORMATS = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
DTYPES = {name: dtype for dtype, name in FORMATS.items()}

# Values that are converted at a time, to see whether they fit a format.
_CHECKED_AT_ONCE = 1 << 22


def check_range(values: torch.Tensor, dtype: torch.dtype, name: str) -> None:
    """Refuse a matrix with finite values that `dtype` would hold as infinity."""
    if not values.is_floating_point() or torch.finfo(values.dtype).max <= torch.finfo(dtype).max:
        return
    height = max(1, _CHECKED_AT_ONCE // max(1, values.shape[1]))
    for top in range(0, len(values), height):
        rows = values[top : top + height].detach()
        overflows = rows.to(dtype).isinf() & rows.isfinite()
        if overflows.any():
            row, column = overflows.nonzero()[0].tolist()
            raise ValueError(
                f"{name}[{top + row}, {column}] is {rows[row, column].item():g}, "
                f"but {dtype} holds at most {torch.finfo(dtype).max:g}"
            )


class Table(torch.nn.Module):
    """Holds a table and its optimizer's state as buffers, which no dense optimizer picks up."""

    weight: torch.Tensor
    row_state: torch.Tensor | None
    value_state: torch.Tensor | None

    def __init__(self, spec: _arguments.Spec, parts: Sequence[NDArray[np.uint8]]) -> None:
        super().__init__()
        rows, dim, kind, self.padding_idx = spec
        names = ("weight", "row_state", "value_state")
        layouts = ((DTYPES[kind], (rows, dim)), (torch.float32, (rows,)), (torch.float32, (rows, dim)))
        for name, part, (dtype, shape) in zip(names, parts, layouts, strict=True):
            self.register_buffer(name, torch.from_numpy(part).view(dtype).view(shape) if part.size else None)

    def shared(self, writes: bool) -> _arguments.Table:
        """Looked up on every call, since users may replace the buffers."""
        return _arguments.table(self.weight, "a table's weight", writes, self.padding_idx)

    def states(self) -> tuple[_arguments.Floats | None, _arguments.Floats | None]:
        shape, rows, values = tuple(self.weight.shape), self.row_state, self.value_state
        return (
            None if rows is None else _arguments.state(rows, "a table's row_state", shape[:1]),
            None if values is None else _arguments.state(values, "a table's value_state", shape),
        )

    def parts(self) -> list[NDArray[np.uint8] | None]:
        """The bytes of the weights, the rows' state and the values' state."""
        states = [None if state is None else state.view(np.uint8) for state in self.states()]
        return [self.shared(writes=False).bytes, *states]

    def _apply(self, fn: Any, recurse: bool = True) -> "Table":
        # `model.half()` and its kin must leave the table's format and its float32 state alone.
        probes = [torch.empty(0, dtype=dtype) for dtype in FORMATS]
        moved = [fn(probe) for probe in probes]
        if not moved[0].is_cpu:
            raise ValueError(f"halfstep's tables stay on the CPU, and cannot move to {moved[0].device}")
        if all(after.dtype == before.dtype for before, after in zip(probes, moved, strict=True)):
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.weight.shape[0]}, {self.weight.shape[1]}, {self.weight.dtype}{padding}"
