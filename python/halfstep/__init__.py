"""halfstep does the heavy arithmetic in 16 bits and still returns full-quality results."""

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
    "Report",
    "factor",
    "read_matrix",
    "solve",
]
