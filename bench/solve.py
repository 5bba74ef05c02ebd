"""halfstep.solve against LAPACK in SciPy's OpenBLAS, on the same cores in interleaved rounds.

Usage: pip install . scipy && python bench/solve.py [--n 8192] [--rounds 5]
"""

import argparse
import ctypes
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.linalg import cython_lapack

import halfstep

Array = NDArray[np.float64]
Timer = Callable[[Array, Array], float]
rng = np.random.default_rng(0)


def uniform(n: int) -> Array:
    return (rng.random((n, n)) - 0.5).T


def well_conditioned(n: int) -> Array:
    a = uniform(n)
    np.fill_diagonal(a, np.sqrt(n) / 3)
    return np.asfortranarray(rng.permutation(a))


def ill_conditioned(n: int, kappa: float) -> Array:
    left, right = (np.linalg.qr(rng.normal(size=(n, n)))[0] for _ in range(2))
    return np.asfortranarray(left * np.geomspace(1, 1 / kappa, n) @ right)


def seconds(call: Callable[[], object]) -> float:
    # OpenBLAS's threads spin for a while after a call, and would slow down whatever comes next.
    time.sleep(0.3)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def fp64(a: Array, b: Array) -> float:
    """dgetrf and dgetrs, since OpenBLAS's dgesv can stay on one thread. The copy of A is not timed."""
    factor = partial(scipy.linalg.lu_factor, a.copy("F"), overwrite_a=True, check_finite=False)
    return seconds(lambda: scipy.linalg.lu_solve(factor(), b, check_finite=False))


def dsgesv(a: Array, b: Array) -> float:
    """SciPy offers this routine to Cython alone, so its address comes out of a capsule."""
    capsule = ctypes.py_object(cython_lapack.__pyx_capi__["dsgesv"])
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype, api.PyCapsule_GetPointer.restype = ctypes.c_char_p, ctypes.c_void_p
    routine = ctypes.CFUNCTYPE(None)(api.PyCapsule_GetPointer(capsule, api.PyCapsule_GetName(capsule)))
    size = len(a)
    n, one, steps, info = (np.array(value, np.int32) for value in (size, 1, 0, 0))
    pivots, x, work = np.empty(size, np.int32), np.empty(size), np.empty(size)
    narrow = np.empty(size * (size + 1), np.float32)
    arrays = [n, one, a.copy("F"), n, pivots, b, n, x, n, work, narrow, steps, info]
    taken = seconds(lambda: routine(*(ctypes.c_void_p(array.ctypes.data) for array in arrays)))
    if info != 0 or not np.allclose(a @ x, b):
        raise RuntimeError(f"dsgesv failed with INFO = {info}")
    return taken


def race(name: str, a: Array, b: Array, peers: list[Timer], rounds: int, precision: str = "auto") -> None:
    results: list[tuple[Array, halfstep.Report]] = []

    def ours(a: Array, b: Array) -> float:
        return seconds(lambda: results.append(halfstep.solve(a, b, precision, report=True)))

    times = np.array([[timer(a, b) for timer in [ours, *peers]] for _ in range(rounds)])
    x, report = results[-1]
    error = np.max(abs(b - a @ x).max(0) / abs(x).max(0)) / abs(a).sum(1).max()
    ratios = (times[:, 1:] / times[:, :1]).T
    against = "; ".join(
        f"{np.median(ratio):.2f}x {peer.__name__} ({ratio.min():.2f} to {ratio.max():.2f})"
        for peer, ratio in zip(peers, ratios, strict=True)
    )
    ladder = ", ".join(attempt.precision for attempt in report.attempts)
    print(f"{name}, n = {len(a)}: {np.median(times[:, 0]):.3f} s; {against}")
    print(
        f"    {ladder} on {report.isa}, {report.iterations} iterations, backward error {error:.1e}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=8192, help="the order of the largest cases")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    n, rounds, medium = options.n, options.rounds, options.n * 3 // 8

    def case(name: str, a: Array, peers: list[Timer], precision: str = "auto") -> None:
        race(name, a, a @ rng.normal(size=len(a)), peers, rounds, precision)

    case("well-conditioned", well_conditioned(n), [fp64, dsgesv])
    case("uniform", uniform(n), [fp64, dsgesv])
    case("forced f64", uniform(n // 2), [fp64], "f64")
    case("condition 1e12", ill_conditioned(medium, 1e12), [fp64])
    case("small", uniform(500), [fp64])
    race("b = identity", well_conditioned(medium), np.eye(medium), [fp64], rounds)


if __name__ == "__main__":
    main()
