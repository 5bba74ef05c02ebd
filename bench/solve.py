"""halfstep.solve against LAPACK in SciPy's OpenBLAS, on the same cores in interleaved rounds.

Usage: pip install . scipy && python bench/solve.py [--n 8192] [--rounds 5] [--only NAME...]
"""

import argparse
import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.linalg import cython_lapack
from scipy.spatial.distance import cdist
from timing import seconds

import halfstep

Array = NDArray[np.float64 | np.complex128]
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


def gaussian_kernel(n: int) -> Array:
    points = rng.normal(size=(n, 8))
    return (np.exp(-cdist(points, points, "sqeuclidean") / 8) + np.eye(n)).T


def fp64(a: Array, b: Array) -> float:
    """getrf and getrs, since OpenBLAS's gesv can stay on one thread. The copy of A is not timed."""
    factor = partial(scipy.linalg.lu_factor, a.copy("F"), overwrite_a=True, check_finite=False)
    return seconds(lambda: scipy.linalg.lu_solve(factor(), b, check_finite=False))


def dposv(a: Array, b: Array) -> float:
    return seconds(partial(scipy.linalg.lapack.dposv, a.copy("F"), b, lower=True, overwrite_a=True))


def mixed(name: str, a: Array, b: Array) -> float:
    """SciPy offers these drivers to Cython alone, so the address comes out of a capsule."""
    capsule = ctypes.py_object(cython_lapack.__pyx_capi__[name])
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype, api.PyCapsule_GetPointer.restype = ctypes.c_char_p, ctypes.c_void_p
    routine = ctypes.CFUNCTYPE(None)(api.PyCapsule_GetPointer(capsule, api.PyCapsule_GetName(capsule)))
    size, lower = len(a), np.array(b"L")
    n, one, steps, info = (np.array(value, np.int32) for value in (size, 1, 0, 0))
    pivots, x, copy = np.empty(size, np.int32), np.empty_like(b), a.copy("F")
    work = [np.empty_like(b), np.empty(size * (size + 1) * a.itemsize // 8, np.float32)]
    work += [np.empty(size)] * np.iscomplexobj(a)
    system = [lower, n, one, copy, n] if "posv" in name else [n, one, copy, n, pivots]
    arrays = [*system, b, n, x, n, *work, steps, info]
    taken = seconds(lambda: routine(*(ctypes.c_void_p(array.ctypes.data) for array in arrays)))
    if info != 0 or not np.allclose(a @ x, b):
        raise RuntimeError(f"{name} failed with INFO = {info}")
    return taken


def dsgesv(a: Array, b: Array) -> float:
    return mixed("dsgesv", a, b)


def zcgesv(a: Array, b: Array) -> float:
    return mixed("zcgesv", a, b)


def dsposv(a: Array, b: Array) -> float:
    return mixed("dsposv", a, b)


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
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the cases to run")
    options = parser.parse_args()
    n, medium, of_complex = options.n, options.n * 3 // 8, options.n * 5 // 8
    cases: dict[str, tuple[Callable[[], Array], list[Timer]]] = {
        "well-conditioned": (lambda: well_conditioned(n), [fp64, dsgesv]),
        "uniform": (lambda: uniform(n), [fp64, dsgesv]),
        "kernel": (lambda: gaussian_kernel(n * 5 // 4), [dposv, dsposv]),
        "complex": (lambda: well_conditioned(of_complex) + 0.5j * uniform(of_complex), [fp64, zcgesv]),
        "f64": (lambda: uniform(n // 2), [fp64]),
        "ill-conditioned": (lambda: ill_conditioned(medium, 1e12), [fp64]),
    }
    for name in options.only or cases:
        a, peers = cases[name][0](), cases[name][1]
        b = a @ rng.normal(size=len(a))
        race(name, a, b, peers, options.rounds, "f64" if name == "f64" else "auto")


if __name__ == "__main__":
    main()
