"""halfstep does the heavy arithmetic in 16 bits and still returns full-quality results."""

import importlib
from types import ModuleType

from . import _threadpool, graph
from ._clicks import Training, train
from ._derived import inv, slogdet
from ._embedding import adagrad, embedding_bag, rowwise_adagrad, rowwise_adam, sgd
from ._factorization import Factorization, factor
from ._files import InputWarning, read_matrix
from ._gpu import Adapter, adapters
from ._least_squares import LeastSquaresReport, lstsq
from ._model import Model, Prediction, predict
from ._native import VERSION as _VERSION
from ._report import AccuracyWarning, Attempt, Report, Usage
from ._solver import solve

_threadpool.register()

__version__: str = _VERSION

__all__ = [
    "AccuracyWarning",
    "Adapter",
    "Attempt",
    "Factorization",
    "InputWarning",
    "LeastSquaresReport",
    "Model",
    "Prediction",
    "Report",
    "Training",
    "Usage",
    "adagrad",
    "adapters",
    "embedding_bag",
    "factor",
    "graph",
    "inv",
    "lstsq",
    "predict",
    "read_matrix",
    "rowwise_adagrad",
    "rowwise_adam",
    "sgd",
    "slogdet",
    "solve",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    # These import other libraries, so they wait until they are asked for.
    if name in ("linalg", "sklearn", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
