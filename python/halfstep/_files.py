"""Reading matrices from files."""

import os
import warnings
from typing import Any

from numpy.typing import NDArray

from . import _native


class InputWarning(UserWarning):
    """A reader skipped or assumed something, such as a header line."""


def read_matrix(path: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> NDArray[Any]:
    """Read a matrix, gzipped or not, as a 2-D array. A vector is one column.

    The file may be .npy, .npz, MATLAB's .mat, Octave's text, Matrix Market, Harwell-Boeing or delimited text.
    "FILE:NAME" chooses among the arrays of a file that holds several.

    The type is float64, or complex128 for a file of complex numbers.

    Raises ValueError, with the line and the token, for a faulty file, and OSError for an unreadable one.
    """
    matrix, notes = _native.read_matrix(os.fsdecode(path))
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    return matrix
