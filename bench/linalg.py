"""Least squares, determinants and inverses, against the fastest call of SciPy or NumPy for each.

Usage: pip install . scipy && python bench/linalg.py [--rounds 5]
"""

import argparse
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg
from job_matrices import Array, kriging, radiosity
from scipy.linalg import lapack
from timing import race

import halfstep

# A name, our call and the peer's.
Case = tuple[str, Callable[[], object], Callable[[], object]]
rng = np.random.default_rng(0)


def features(m: int, n: int) -> Array:
    """Correlated columns with means that are not zero, column-major."""
    return (rng.normal(size=(n, 20)) @ rng.normal(size=(20, m)) / 4 + rng.normal(0.5, size=(n, m))).T


def against_dgels(name: str, a: Array, columns: int = 1) -> Case:
    m, n = a.shape
    b = np.asfortranarray(rng.normal(size=(max(m, n), columns)))
    work = int(lapack.dgels_lwork(m, n, columns)[0])
    return name, lambda: halfstep.lstsq(a, b[:m]), lambda: lapack.dgels(a, b, lwork=work)


def least_squares() -> Iterator[Case]:
    yield against_dgels("`lstsq`, 40,000 × 1,500", features(40_000, 1500))
    yield against_dgels("`lstsq`, 400,000 × 100", features(400_000, 100))
    yield against_dgels("`lstsq`, 500 × 20,000", np.asfortranarray(features(20_000, 500).T))
    a = features(20_000, 500)
    yield against_dgels("`lstsq`, 20,000 × 500, 100 right-hand sides", a, 100)
    a[:, 0] = a[:, 1] + 1e-9 * a[:, 0]
    yield against_dgels("`lstsq`, 20,000 × 500, two columns equal to 10⁻⁹", a)
    a[:, 0] = a[:, 1]
    b = rng.normal(size=len(a))
    yield (
        "`lstsq`, 20,000 × 500, dependent, against `dgelsd`",
        lambda: halfstep.lstsq(a, b),
        lambda: np.linalg.lstsq(a, b),
    )


def from_factors() -> Iterator[Case]:
    covariance, y = kriging(4000)
    covariance = np.asfortranarray(covariance)

    def our_likelihood() -> float:
        factors = halfstep.factor(covariance, precision="f64", copy=False)
        return float(y @ factors.solve(y) + factors.slogdet().logabsdet)

    def their_likelihood() -> float:
        factors = scipy.linalg.cho_factor(covariance, lower=True, check_finite=False)
        weights = scipy.linalg.cho_solve(factors, y, check_finite=False)
        return float(y @ weights + 2 * np.log(np.diag(factors[0])).sum())

    def their_inverse() -> object:
        return lapack.dpotri(lapack.dpotrf(covariance, lower=1)[0], lower=1, overwrite_c=1)

    yield "A likelihood with its determinant, n = 4000", our_likelihood, their_likelihood
    yield "`inv`, positive definite, n = 4000", lambda: halfstep.inv(covariance), their_inverse
    a = np.asfortranarray(radiosity(3000)[0])
    yield "`inv`, general, n = 3000", lambda: halfstep.inv(a), lambda: scipy.linalg.inv(a, check_finite=False)
    stack = np.eye(4) + rng.normal(size=(100_000, 4, 4)) / 6
    yield "`inv`, 100,000 of order 4", lambda: halfstep.inv(stack), lambda: np.linalg.inv(stack)
    yield "`slogdet`, 100,000 of order 4", lambda: halfstep.slogdet(stack), lambda: np.linalg.slogdet(stack)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", halfstep.AccuracyWarning)
    print("| Case | Seconds | Against the peer |")
    for cases in least_squares(), from_factors():
        for name, ours, peer in cases:
            result = race(ours, peer, options.rounds)
            print(f"| {name} | {result.seconds:.3f} | {result} |", flush=True)


if __name__ == "__main__":
    main()
