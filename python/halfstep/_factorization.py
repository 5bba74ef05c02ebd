"""A matrix with its factors."""

import json
import zlib
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._derived import SlogdetResult
from ._matrices import (
    Accuracy,
    Array,
    Assume,
    Precision,
    as_array,
    new_solver,
    side_by_side,
    stacked_like,
    warn,
)
from ._report import Report, parse_report

Trans = Literal["N", "T", "H", 0, 1, 2]

_PICKLE_VERSION = 1


class Factorization:
    """A matrix with its factors, from `factor`. It can be used from several threads at once.

    `slogdet`, `inv`, `cholesky` and `whiten` need float64 factors, which the first such call makes unless
    they are there. A pickle holds the matrix and the options, and loading it factors the matrix again,
    on the CPU.
    """

    # Pickles name the class by its module, so that must be the public one.
    __module__ = "halfstep"

    def __init__(self, native: _native.Factorization, options: dict[str, Any] | None = None) -> None:
        self._native = native
        self._options = options or {}

    @property
    def report(self) -> Report:
        """How the first factors were found, with the condition estimate."""
        return parse_report(self._native.report())

    @overload
    def solve(self, b: ArrayLike, trans: Trans = ..., *, report: Literal[False] = ...) -> Array: ...
    @overload
    def solve(self, b: ArrayLike, trans: Trans = ..., *, report: Literal[True]) -> tuple[Array, Report]: ...
    def solve(
        self, b: ArrayLike, trans: Trans = "N", *, report: bool = False
    ) -> Array | tuple[Array, Report]:
        """Solve a @ x = b, with the checks and the fallback of `halfstep.solve`.

        With trans="T" the matrix is a.T, and with "H" it is a.conj().T. SciPy's 0, 1 and 2 mean the same.
        """
        b = as_array(b, "b", 1)
        x, messages, text = self._native.solve(side_by_side(b), str(trans).upper(), bool(report))
        x = stacked_like(x, b)
        if messages:
            warn(messages)
        return x if text is None else (x, parse_report(text))

    def slogdet(self) -> SlogdetResult:
        """Return the sign and the logarithm of the determinant."""
        sign, logarithm, messages = self._native.slogdet()
        warn(messages)
        is_complex = self._native.is_complex()
        return SlogdetResult(
            np.complex128(sign) if is_complex else np.float64(sign.real), np.float64(logarithm)
        )

    def inv(self) -> Array:
        """Return the verified inverse."""
        inverse, messages = self._native.inv()
        warn(messages)
        return inverse

    def cholesky(self) -> Array:
        """Return the lower triangular L with L @ L.conj().T = a, or raise LinAlgError if there is none."""
        lower, messages = self._native.cholesky()
        warn(messages)
        return lower

    def whiten(self, b: ArrayLike) -> Array:
        """Return L⁻¹ @ b, for the L of `cholesky` and a b in any shape that `solve` takes."""
        b = as_array(b, "b", 1)
        x, messages = self._native.whiten(side_by_side(b))
        warn(messages)
        return stacked_like(x, b)

    def __getstate__(self) -> dict[str, Any]:
        a = self._native.matrix()
        description = json.dumps(
            {
                "n": len(a),
                "dtype": a.dtype.str,
                "order": "C" if a.flags.c_contiguous else "F",
                "options": self._options,
            }
        )
        values = a.tobytes("A")
        checksum = _checksum(description, values)
        return {"version": _PICKLE_VERSION, "description": description, "values": values, "crc32": checksum}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise ValueError(
                f"this pickled Factorization has version {state['version']!r}, and this halfstep reads only "
                f"version {_PICKLE_VERSION}"
            )
        if state["crc32"] != _checksum(state["description"], state["values"]):
            raise ValueError("this pickled Factorization is damaged: its checksum does not match")
        fields = json.loads(state["description"])
        a = np.frombuffer(state["values"], fields["dtype"]).reshape(fields["n"], -1, order=fields["order"])
        self.__dict__.update(factor(a, **fields["options"], copy=False).__dict__)


def _checksum(description: str, values: bytes) -> int:
    return zlib.crc32(values, zlib.crc32(description.encode()))


def factor(
    a: ArrayLike,
    precision: Precision = "auto",
    assume: Assume = "auto",
    fallback: bool = True,
    threads: int | None = None,
    *,
    force: bool = False,
    accuracy: Accuracy = "standard",
    copy: bool = True,
    device: str = "cpu",
) -> Factorization:
    """Factor one matrix once, to solve with it many times. The options and the errors are those of `solve`.

    Every solve is refined against a itself, so the result keeps a copy. With copy=False it keeps your array
    instead, which must then stay unchanged. Factors that are used often move to float64 by themselves,
    once that pays.
    """
    solver = new_solver(precision, assume, fallback, threads, force, accuracy, device)
    if (a := as_array(a, "a", 2)).ndim > 2:
        raise ValueError(f"a must be 2-D, but its shape is {a.shape}")
    options = {
        "precision": precision,
        "assume": assume,
        "fallback": bool(fallback),
        "threads": None if threads is None else int(threads),
        "force": bool(force),
        "accuracy": accuracy,
    }
    return Factorization(solver.factor(a, bool(copy)), options)
