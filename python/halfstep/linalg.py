"""`solve` with the signature, result types, errors and warnings of scipy.linalg.solve.

docs/libraries.md lists the differences that remain.
"""

import importlib.util
import warnings
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from ._matrices import Array, Assume, as_array, new_solver
from ._stack import solve_with_conditions

if importlib.util.find_spec("scipy"):
    from scipy.linalg import LinAlgWarning
else:

    class LinAlgWarning(RuntimeWarning):  # type: ignore[no-redef]
        """The matrix is so ill-conditioned that the result may have no correct digit."""


__all__ = ["LinAlgError", "LinAlgWarning", "solve"]

_SHORT_NAMES = {"gen": "general", "sym": "symmetric", "her": "hermitian", "pos": "positive definite"}
_MIRRORED = ("symmetric", "hermitian", "positive definite")
# The lowest and the highest diagonal that each structure reads. None stands for the matrix's last.
_BANDS: dict[str | None, tuple[int | None, int | None]] = {
    None: (None, None),
    "general": (None, None),
    "banded": (None, None),
    "diagonal": (0, 0),
    "tridiagonal": (-1, 1),
    "upper triangular": (0, None),
    "lower triangular": (None, 0),
}
# The side of the tiles in which a triangle is mirrored, so that the transposition stays in the cache.
_TILE = 128


def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    """Solve a @ x = b, or a.T @ x = b if transposed. The arguments are those of scipy.linalg.solve.

    The work is always done to float64 accuracy, and x is then rounded to the type that SciPy would give.
    a is never overwritten, and entries that are read are always checked to be finite.

    Raises:
        ValueError: for a wrong shape, type or assume_a, a NaN or an infinity.
        LinAlgError: if a is exactly singular or not positive definite as assumed, or no x passed the checks.
        NotImplementedError: for a complex system that is transposed, as in SciPy.
    """
    structure = _SHORT_NAMES.get(assume_a or "", assume_a)
    if structure not in _BANDS and structure not in _MIRRORED:
        raise ValueError(f"{assume_a} is not a recognized matrix structure")
    matrices = np.atleast_2d(_numbers(a, "a"))
    sides = np.atleast_1d(_numbers(b, "b"))
    dtype = np.result_type(_lapack_type(matrices.dtype), _lapack_type(sides.dtype))
    if matrices.shape[-2] != matrices.shape[-1]:
        # SciPy raises a ValueError here, and NumPy a LinAlgError, which is one.
        raise LinAlgError(
            f"a must be square, but its shape is {matrices.shape}; halfstep.lstsq takes any shape"
        )
    if transposed and dtype.kind == "c":
        raise NotImplementedError(
            "scipy.linalg.solve can currently not transpose a complex matrix, and so neither does this: "
            "pass a.T, or use halfstep.factor(a).solve(b, trans='T')"
        )

    matrices = _as_assumed(as_array(matrices, "a", 2), structure, lower)
    if transposed:
        matrices = np.swapaxes(matrices, -2, -1)
    # SciPy lets a single number divide a b of any shape.
    columns = as_array(sides.reshape(1, -1) if matrices.shape == (1, 1) else sides, "b", 1)
    assume: Assume = "positive-definite" if structure == "positive definite" else "auto"
    x = _solve(matrices, columns, assume, float(np.finfo(dtype).eps))
    if matrices.shape == (1, 1):
        x = x.reshape(sides.shape)

    with np.errstate(over="ignore"):
        x = x.astype(dtype, copy=False)
    if not np.isfinite(x).all():
        raise LinAlgError(f"the solution is too large for {dtype}")
    if overwrite_b and sides is b and _can_hold(sides, x):
        sides[...] = x
        return sides
    return x


def _numbers(given: ArrayLike, name: str) -> Array:
    """An array in its own type, unless that is wider than any of LAPACK's."""
    if hasattr(given, "toarray") or np.ma.is_masked(given):
        return as_array(given, name, 0)
    array = np.asarray(given)
    if array.dtype.type in (np.longdouble, np.clongdouble):
        return array.astype(_lapack_type(array.dtype))
    return array


def _lapack_type(dtype: np.dtype[Any]) -> type[np.inexact[Any]]:
    """The narrowest of LAPACK's four types that holds these values, or the widest."""
    if dtype.kind == "c":
        return np.complex64 if np.can_cast(dtype, np.complex64) else np.complex128
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _as_assumed(a: Array, structure: str | None, lower: bool) -> Array:
    """The matrix that LAPACK's routine for this structure would see."""
    if structure in _MIRRORED:
        conjugates = structure != "symmetric"
        if lower:
            return _mirrored(a, conjugates)
        return np.swapaxes(_mirrored(np.swapaxes(a, -2, -1), conjugates), -2, -1)
    lowest, highest = _BANDS[structure]
    if lowest is not None:
        a = np.triu(a, lowest)
    if highest is not None:
        a = np.tril(a, highest)
    return a


def _mirrored(a: Array, conjugates: bool) -> Array:
    """The symmetric or Hermitian matrix with the lower triangle of a."""
    whole = np.empty_like(a)
    n = a.shape[-1]
    for top in range(0, n, _TILE):
        rows = slice(top, top + _TILE)
        for left in range(0, top + 1, _TILE):
            columns = slice(left, left + _TILE)
            tile = a[..., rows, columns]
            mirror = np.swapaxes(tile.conj() if conjugates else tile, -2, -1)
            if left == top:
                whole[..., rows, rows] = np.where(np.tri(tile.shape[-1], dtype=bool), tile, mirror)
            else:
                whole[..., rows, columns] = tile
                whole[..., columns, rows] = mirror
    if conjugates:
        whole[..., range(n), range(n)] = np.diagonal(a, axis1=-2, axis2=-1).real
    return whole


def _solve(a: Array, b: Array, assume: Assume, epsilon: float) -> Array:
    """Like SciPy, it refuses only an exactly singular matrix, and warns if rcond is below epsilon."""
    try:
        x, rconds, verified = solve_with_conditions(new_solver(assume=assume, force=True), a, b)
    except LinAlgError as error:
        if assume == "positive-definite":
            # Programs look for SciPy's word, which it has for any failure of Cholesky.
            raise LinAlgError(f"A singular or indefinite matrix detected: {error}") from None
        raise
    if x.size == 0:
        return x
    if (rconds == 0).any():
        raise LinAlgError(f"A singular matrix detected{_where(rconds == 0)}.")
    failed = ~verified & (rconds >= np.finfo(np.float64).eps)
    if failed.any():
        raise LinAlgError(f"No verified solution{_where(failed)}.")
    rconds = np.minimum(rconds, _rcond_of_scales(a, epsilon))
    if (rconds < epsilon).any():
        message = f"An ill-conditioned matrix detected{_where(rconds < epsilon)}: rcond = {rconds.min():.1e}."
        warnings.warn(message, LinAlgWarning, stacklevel=3)
    return x


def _rcond_of_scales(a: Array, epsilon: float) -> Array | float:
    """The bound on rcond from rows or columns of very different sizes. halfstep's own is after scaling."""
    # Such lines show on the diagonal, which spares all other matrices a pass.
    diagonal = abs(np.diagonal(a, axis1=-2, axis2=-1))
    if (diagonal.min(-1) > np.sqrt(epsilon) * diagonal.max(-1)).all():
        return 1.0
    sizes = abs(a)
    rows = sizes.max(-1)
    columns = sizes.max(-2)
    bound: Array = np.minimum(rows.min(-1), columns.min(-1)) / rows.max(-1)
    return bound


def _where(chosen: Array) -> str:
    if chosen.ndim == 0:
        return ""
    return f" in {chosen.sum()} of {chosen.size} slices, first in slice {np.flatnonzero(chosen)[0]}"


def _can_hold(b: Array, x: Array) -> bool:
    """Whether SciPy would leave x in b."""
    is_alike = b.shape == x.shape and b.dtype == x.dtype
    return is_alike and b.ndim <= 2 and b.flags.f_contiguous and b.flags.writeable
