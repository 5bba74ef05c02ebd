"""A trained click model: its scores, its embeddings and its export."""

import json
import os
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import check_threads
from ._clicks import Dates, Decimal, as_json, warn_of
from ._data import Data, Path, native_data
from ._gpu import adapter_number

Scores = NDArray[np.float32]

_OPTIONS = ("header", "decimal", "dates")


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
    rmse: float | None = None


class Model:
    """A model that is loaded once. Any number of threads may score with it at the same time."""

    def __init__(self, loaded: _native.Model) -> None:
        self._loaded = loaded

    @classmethod
    def load(cls, path: Path) -> "Model":
        """Read a file that training wrote. One that is cut or altered raises ValueError."""
        return cls(_native.Model(os.fspath(path)))

    def describe(self) -> dict[str, Any]:
        """The fields of `halfstep inspect --json`, such as `task`, `positive` and `columns`."""
        return dict(json.loads(self._loaded.describe()))

    @overload
    def predict(
        self,
        data: Data,
        threads: int | None = ...,
        *,
        header: bool | None = ...,
        decimal: Decimal | None = ...,
        dates: Dates | None = ...,
        device: str = ...,
        report: Literal[False] = ...,
    ) -> Scores: ...
    @overload
    def predict(
        self,
        data: Data,
        threads: int | None = ...,
        *,
        header: bool | None = ...,
        decimal: Decimal | None = ...,
        dates: Dates | None = ...,
        device: str = ...,
        report: Literal[True],
    ) -> tuple[Scores, Prediction]: ...
    def predict(
        self,
        data: Data,
        threads: int | None = None,
        *,
        header: bool | None = None,
        decimal: Decimal | None = None,
        dates: Dates | None = None,
        device: str = "cpu",
        report: bool = False,
    ) -> Scores | tuple[Scores, Prediction]:
        """For each row, the probability of the positive class, or in regression the label's expected value.

        The rows need no labels. They may be a file, a folder or a list of those, a frame, a dict for one row,
        a list of such dicts, or a dict of columns: one whose values are all sequences.

        The options are the flags of `halfstep predict`.
        """
        return self._predict(data, threads, (header, decimal, dates), device, report)

    def embeddings(self, column: str) -> tuple[list[str], NDArray[np.float32]]:
        """The names of a column's categories, and a row for each with its embedding.

        A category that training met only once has none of its own.
        """
        return self._loaded.embeddings(column)

    def export_onnx(self, path: Path) -> dict[str, str]:
        """Write the model as ONNX, and return the type of each input by its name."""
        return dict(self._loaded.export_onnx(os.fspath(path)))

    def _predict(
        self, data: Data, threads: int | None, options: tuple[Any, ...], device: str, report: bool
    ) -> Scores | tuple[Scores, Prediction]:
        # Scoring one row is so quick that each step here shows.
        text = "{}" if options == (None, None, None) else as_json(dict(zip(_OPTIONS, options, strict=True)))
        gpu = None if device == "cpu" else adapter_number(device)
        scores, (fields, notes) = self._loaded.predict(
            native_data(data), text, check_threads(threads), gpu, report
        )
        if notes:
            warn_of(notes, stacklevel=3)
        return (scores, Prediction(**json.loads(fields))) if report else scores


@overload
def predict(
    model: Path,
    file: Data,
    threads: int | None = ...,
    *,
    header: bool | None = ...,
    decimal: Decimal | None = ...,
    dates: Dates | None = ...,
    device: str = ...,
    report: Literal[False] = ...,
) -> Scores: ...
@overload
def predict(
    model: Path,
    file: Data,
    threads: int | None = ...,
    *,
    header: bool | None = ...,
    decimal: Decimal | None = ...,
    dates: Dates | None = ...,
    device: str = ...,
    report: Literal[True],
) -> tuple[Scores, Prediction]: ...
def predict(
    model: Path,
    file: Data,
    threads: int | None = None,
    *,
    header: bool | None = None,
    decimal: Decimal | None = None,
    dates: Dates | None = None,
    device: str = "cpu",
    report: bool = False,
) -> Scores | tuple[Scores, Prediction]:
    """Load a model and score the rows of file, as `Model.predict` does. Each call loads it again."""
    return Model.load(model)._predict(file, threads, (header, decimal, dates), device, report)
