"""Click models: from a file of labelled rows to a model, and from a model to scores."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import check_threads
from ._files import InputWarning
from ._gpu import adapter_number

Path = str | os.PathLike[str]
Columns = str | int | Sequence[str | int]
Decimal = Literal["point", "comma"]
Dates = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class Training:
    """The fields of `halfstep train --json`. auc and log_loss are the saved model's in validation."""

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


@dataclass(frozen=True)
class Prediction:
    """The fields of `halfstep predict --json`. The scores are the probability of the class `positive`."""

    rows: int
    labelled_rows: int
    auc: float | None
    log_loss: float | None
    unseen: int
    device: str = "cpu"
    adapter: str | None = None
    transferred_bytes: int | None = None
    positive: str = ""


def train(
    file: Path,
    output: Path,
    *,
    label: str | int | None = None,
    positive: str | int | bool | None = None,
    header: bool | None = None,
    decimal: Decimal | None = None,
    dates: Dates | None = None,
    categorical: Columns = (),
    numeric: Columns = (),
    drop: Columns = (),
    max_categories: int | None = None,
    valid: Path | None = None,
    holdout: float | None = None,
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

    A column is given by its name, or by its number from 1. Ctrl-C leaves a checkpoint for `resume=True`.

    Warns:
        RuntimeWarning: before a run without `resume=True` discards a checkpoint, which stays if the warning
            is raised as an error. Also if the model is worse on validation than the share of positives.

    Raises:
        ValueError: for bad data or options, or too little memory.
        OSError: for a file that cannot be read or written.
        numpy.linalg.LinAlgError: if training diverges. An earlier model is then as it was.
    """
    options = {name: value for name, value in locals().items() if name not in ("file", "output", "device")}
    options["label"] = None if label is None else str(label)
    options["positive"] = None if positive is None else str(positive)
    for name in ("categorical", "numeric", "drop"):
        options[name] = list(map(str, [options[name]] if np.isscalar(options[name]) else options[name]))
    text = json.dumps(options, allow_nan=False, default=_plain)
    return Training(
        **_fields(*_native.train(os.fspath(file), os.fspath(output), text, adapter_number(device)))
    )


@overload
def predict(
    model: Path,
    file: Path,
    threads: int | None = ...,
    *,
    header: bool | None = ...,
    decimal: Decimal | None = ...,
    dates: Dates | None = ...,
    device: str = ...,
    report: Literal[False] = ...,
) -> NDArray[np.float32]: ...
@overload
def predict(
    model: Path,
    file: Path,
    threads: int | None = ...,
    *,
    header: bool | None = ...,
    decimal: Decimal | None = ...,
    dates: Dates | None = ...,
    device: str = ...,
    report: Literal[True],
) -> tuple[NDArray[np.float32], Prediction]: ...
def predict(
    model: Path,
    file: Path,
    threads: int | None = None,
    *,
    header: bool | None = None,
    decimal: Decimal | None = None,
    dates: Dates | None = None,
    device: str = "cpu",
    report: bool = False,
) -> NDArray[np.float32] | tuple[NDArray[np.float32], Prediction]:
    """The probability of the positive class for each row of file, which needs no labels.

    The options are the flags of `halfstep predict`. The report names the positive class.
    """
    options = json.dumps({"header": header, "decimal": decimal, "dates": dates}, default=_plain)
    scores, told = _native.predict(
        os.fspath(model), os.fspath(file), options, check_threads(threads), adapter_number(device)
    )
    prediction = Prediction(**_fields(*told))
    return (scores, prediction) if report else scores


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else os.fspath(value)


def _fields(report: str, notes: list[str]) -> Any:
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=3)
    return json.loads(report)
