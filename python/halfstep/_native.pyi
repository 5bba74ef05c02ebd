from collections.abc import Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

VERSION: str

@final
class Solver:
    def __new__(cls, precision: str, fallback: bool, force: bool, threads: int | None) -> Solver: ...
    def solve(self, a: NDArray[np.float64], b: NDArray[np.float64]) -> tuple[NDArray[np.float64], str]: ...
    def factor(self, a: NDArray[np.float64], copy: bool) -> Factorization: ...

@final
class Factorization:
    def solve(self, b: NDArray[np.float64]) -> tuple[NDArray[np.float64], str]: ...
    def report(self) -> str: ...

def read_matrix(path: str) -> tuple[NDArray[np.float64], list[str]]: ...

# Rows, dim, format and padding row.
_Spec: TypeAlias = tuple[int, int, str, int | None]
_Bytes: TypeAlias = NDArray[np.uint8]
_Floats: TypeAlias = NDArray[np.float32]
_Integers: TypeAlias = NDArray[np.int32 | np.int64]

@final
class Optimizer:
    def __new__(
        cls,
        rule: str,
        lr: float,
        eps: float,
        betas: Sequence[float],
        weight_decay: float,
        decay: str,
        rounding: str,
        duplicates: str,
        seed: int,
    ) -> Optimizer: ...

@final
class OpenMp:
    def __new__(cls, library: str) -> OpenMp: ...

@final
class Batch:
    def __new__(
        cls,
        indices: _Integers,
        offsets: _Integers | None,
        lengths: _Integers | None,
        weights: _Floats | None,
        mean: bool,
        specs: Sequence[_Spec],
        threads: tuple[int | None, OpenMp | None],
    ) -> Batch: ...
    @property
    def bags(self) -> int: ...
    def followed_by(self, others: Sequence[Batch]) -> Batch: ...
    def look_up(self, tables: Sequence[_Bytes], out: _Floats) -> None: ...
    def check_gradient(self, gradient: _Floats) -> None: ...
    def update(
        self,
        tables: Sequence[tuple[_Bytes, _Floats | None, _Floats | None]],
        gradient: _Floats,
        optimizer: Optimizer,
        step: int,
    ) -> None: ...

def new_tables(specs: Sequence[_Spec], rule: str) -> list[list[_Bytes]]: ...
def load_tables(path: str) -> tuple[list[list[_Bytes]], str]: ...
def save_tables(
    path: str,
    specs: Sequence[_Spec],
    parts: Sequence[Sequence[_Bytes | None]],
    optimizer: Optimizer,
    steps: int,
) -> None: ...
