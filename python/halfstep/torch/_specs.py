"""Checks the shapes, padding rows and features that a module is given."""

import operator
from collections.abc import Sequence

import numpy as np
import torch

from .. import _arguments
from ._table import FORMATS


def to_specs(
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


def to_feature_tables(given: Sequence[int] | None, tables: int) -> tuple[int, ...]:
    if given is None:
        return tuple(range(tables))
    named = tuple(map(operator.index, given))
    if set(named) != set(range(tables)):
        raise ValueError(
            f"feature_tables must name each table from 0 to {tables - 1} only, not {list(named)}"
        )
    return named
