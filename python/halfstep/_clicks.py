"""Trains click models on labelled rows."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import _native
from ._data import Data, Path, native_data
from ._files import InputWarning
from ._gpu import adapter_number

Columns = str | int | Sequence[str | int]
Decimal = Literal["point", "comma"]
Dates = Literal["dmy", "mdy"]

_PASSED_APART = ("file", "output", "valid", "device")


@dataclass(frozen=True)
class Training:
    """The fields of `halfstep train --json`. Its metrics are those of the best epoch, in validation."""

    rows: int
    validation_rows: int
    epochs: int
    best_epoch: int
    auc: float | None
    log_loss: float | None
    rows_per_second: float
    seconds: float
    arch: str
    table: str
    label: str
    positive: str
    columns: list[dict[str, Any]]
    history: list[dict[str, Any]]
    device: str = "cpu"
    adapter: str | None = None
    transferred_bytes: int | None = None
    task: str = "binary"
    pairs: bool = False
    closing_epochs: int = 0
    rmse: float | None = None
    base_rate: float | None = None
    validation_positives: int | None = None


def train(
    file: Data,
    output: Path,
    *,
    label: str | int | None = None,
    task: Literal["binary", "regression"] | None = None,
    weight: str | int | None = None,
    positive: str | int | bool | None = None,
    header: bool | None = None,
    decimal: Decimal | None = None,
    dates: Dates | None = None,
    categorical: Columns = (),
    numeric: Columns = (),
    multi: Columns = (),
    drop: Columns = (),
    max_categories: int | None = None,
    valid: Data | None = None,
    holdout: float | None = None,
    holdout_by: str | int | None = None,
    init: Path | None = None,
    pairs: bool | None = None,
    arch: Literal["fm", "deepfm", "dlrm"] | None = None,
    table: Literal["f16", "bf16", "f32"] | None = None,
    dim: int | None = None,
    batch: int | None = None,
    lr: float | None = None,
    l2: float | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    patience: int | None = None,
    checkpoint_every: float | None = None,
    resume: bool = False,
    report: Path | None = None,
    threads: int | None = None,
    device: str = "cpu",
) -> Training:
    """Train a click model on file, and write it to output. The options are the flags of `halfstep train`.

    file may be a path of a file or a folder, a list of those, or the rows themselves: a frame of pandas or
    Polars or any other that Arrow can read, a list of dicts, or a dict of columns. So may valid.

    A column is given by its name, or by its number from 1. Ctrl-C leaves a checkpoint for `resume=True`.

    Warns:
        RuntimeWarning: before a run without `resume=True` discards a checkpoint, which stays if the warning
            is raised as an error. Also if the model is worse on validation than the share of positives.

    Raises:
        ValueError: for bad data or options, or too little memory.
        OSError: for a file that cannot be read or written.
        numpy.linalg.LinAlgError: if training diverges. An earlier model is then as it was.
    """
    options = {name: value for name, value in locals().items() if name not in _PASSED_APART}
    for name in ("label", "positive", "weight", "holdout_by"):
        options[name] = None if options[name] is None else str(options[name])
    for name in ("categorical", "numeric", "multi", "drop"):
        options[name] = list(map(str, [options[name]] if np.isscalar(options[name]) else options[name]))
    validation = None if valid is None else native_data(valid)
    fields, notes = _native.train(
        native_data(file), os.fspath(output), as_json(options), validation, adapter_number(device)
    )
    warn_of(notes, stacklevel=2)
    return Training(**json.loads(fields))


def as_json(options: dict[str, Any]) -> str:
    return json.dumps(options, allow_nan=False, default=_plain)


def warn_of(notes: list[str], stacklevel: int) -> None:
    """stacklevel is what the caller would give to `warnings.warn`."""
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=stacklevel + 1)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else os.fspath(value)
