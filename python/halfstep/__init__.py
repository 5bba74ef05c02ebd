"""halfstep does the heavy arithmetic in 16 bits and still returns full-quality results."""

import importlib
from types import ModuleType

from . import graph
from ._clicks import Prediction, Training, predict, train
from ._embedding import adagrad, embedding_bag, rowwise_adagrad, rowwise_adam, sgd
from ._files import InputWarning, read_matrix
from ._native import VERSION as _VERSION
from ._report import AccuracyWarning, Attempt, Report
from ._solver import Factorization, factor, solve

__version__: str = _VERSION

__all__ = [
    "AccuracyWarning",
    "Attempt",
    "Factorization",
    "InputWarning",
    "Prediction",
    "Report",
    "Training",
    "adagrad",
    "embedding_bag",
    "factor",
    "graph",
    "predict",
    "read_matrix",
    "rowwise_adagrad",
    "rowwise_adam",
    "sgd",
    "solve",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    # `halfstep.torch` imports torch, so it waits until it is asked for.
    if name == "torch":
        return importlib.import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
