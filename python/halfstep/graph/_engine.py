"""Executables, and running their programs."""

import json
import os
import warnings
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arguments import check_threads
from .._gpu import choose
from .._report import AccuracyWarning, Report, Usage, parse_report
from ._values import as_bytes, counts, fitted, numpy_type

if TYPE_CHECKING:
    from typing_extensions import Self


class Executable:
    """A compiled graph. Its file holds no machine code, and `halfstep run` can run it too."""

    def __init__(self, native: _native.Executable) -> None:
        self._native = native

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Executable":
        """Read a file, and check every instruction in it."""
        return cls(_native.Executable(os.fspath(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it beside path, and then into its place."""
        self._native.save(os.fspath(path))

    def describe(self) -> dict[str, Any]:
        """The fields of `halfstep inspect --json`."""
        return dict(json.loads(self._native.describe()))

    def dot(self) -> str:
        """A drawing in Graphviz's language."""
        return self._native.dot()


class Engine:
    """An executable on a device, with its variables. `engine[name]` reads or writes one.

    Args:
        device: "cpu", "gpu", "gpu:N" for one of `halfstep.adapters()`, or "model" for portable kernels and
            any number of replicas.
        threads: one for each core by default. The results do not depend on it.
        exclusive: whether to hold a free GPU or set of cores until `close()`. If none is free,
            RuntimeError is raised.
    """

    def __init__(
        self,
        executable: Executable,
        device: str = "cpu",
        replicas: int = 1,
        threads: int | None = None,
        exclusive: bool = False,
    ) -> None:
        is_gpu, adapter = (False, None) if device == "model" else choose(device, '"cpu", "model"')
        if exclusive if device == "model" else replicas != 1:
            raise ValueError("the devices 'cpu' and 'gpu' have one replica, and 'model' is never exclusive")
        self.replicas, self._executable = counts(replicas, "replicas")[0], executable._native
        count = replicas if device == "model" else None
        self._native: _native.Engine | None = _native.Engine(
            self._executable, count, check_threads(threads), exclusive, is_gpu, adapter
        )

    def run(
        self,
        program: str,
        inputs: Mapping[str, ArrayLike] | None = None,
        outputs: Collection[str] | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Run a program, and return its outputs: all of them, or those that are named.

        A stream per replica has a leading axis for the replicas. One that several steps use has an axis for
        them after that, which an input may leave out to give all the same value.
        """
        given = []
        for name, values in (inputs or {}).items():
            dtype, _, array = self._input(name, values)
            given.append((name, dtype, as_bytes(array)))
        wanted = None if outputs is None else set(outputs)
        results = {}
        room = []
        for name, (dtype, shape, per_replica), steps in self._executable.outputs(program):
            if wanted is None or name in wanted:
                axes = [self.replicas] * per_replica + [steps] * (steps > 1) + shape
                results[name] = np.empty(axes, numpy_type(dtype))
                room.append((name, dtype, as_bytes(results[name])))
        if missing := [name for name in outputs or () if name not in results]:
            raise ValueError(f"program {program!r} has no output {missing[0]!r}")
        engine = self._engine()
        try:
            engine.run(program, given, room)
        finally:
            # The steps before one that fails stand, and so do their warnings.
            for text in engine.warnings():
                warnings.warn(text, AccuracyWarning, stacklevel=2)
        return results

    def lend(self, name: str, values: ArrayLike) -> None:
        """Give an input to all later runs. It is not copied, and must not change while factors use it."""
        dtype, shape, array = self._input(name, values)
        if (
            dtype in ("f64", "c128")
            and array.ndim == len(shape) == 2
            and array.flags.f_contiguous
            and array.flags.aligned
        ):
            self._engine().lend_matrix(name, array)
        else:
            self._engine().lend(name, dtype, as_bytes(array))

    def report(self, factors: str) -> Report:
        """The report of the latest factorisation or solve with these factors."""
        return parse_report(self._engine().report(factors))

    @property
    def usage(self) -> Usage:
        """The device, and for a GPU the bytes that have gone to it and back."""
        return Usage(**json.loads(self._engine().usage()))

    def get(self, name: str, each: bool = False) -> NDArray[Any]:
        """A copy of the first replica's variable, or of each one's along a leading axis."""
        dtype, shape = self._executable.variable(name)
        values = np.empty([self.replicas] * each + shape, numpy_type(dtype))
        self._engine().get(name, dtype, as_bytes(values))
        return values

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.get(name)

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        dtype, shape = self._executable.variable(name)
        self._engine().set(name, dtype, as_bytes(fitted(values, name, dtype, shape)))

    def close(self) -> None:
        """Free the device and the variables."""
        self._native = None

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _input(self, name: str, values: ArrayLike) -> tuple[str, list[int], NDArray[Any]]:
        """The type and the shape of an input stream, and the values for it."""
        dtype, shape, per_replica = self._executable.input(name)
        array = fitted(values, name, dtype, shape)
        # The native code counts the values, but it cannot see their axes.
        leading = [length for length in array.shape[: array.ndim - len(shape)] if length != 1]
        if per_replica and self.replicas > 1 and len(leading) > 1 and leading[0] != self.replicas:
            raise ValueError(
                f"{name!r} needs an axis for its {self.replicas} replicas first, and then any for the steps, "
                f"but its values have the shape {array.shape}"
            )
        return dtype, shape, array

    def _engine(self) -> _native.Engine:
        if self._native is None:
            raise ValueError("the engine is closed")
        return self._native
