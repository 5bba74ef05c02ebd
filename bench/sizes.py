"""Small systems, stacks, many right-hand sides and reused factors, against the faster of NumPy and SciPy.

Usage: pip install . scipy && python bench/sizes.py [--rounds 5]
"""

import argparse

import numpy as np
from job_matrices import Array, kriging, radiosity
from jobs import scipy_solver
from timing import Race, race

import halfstep

rng = np.random.default_rng(0)


def near_identity(*shape: int) -> Array:
    n = shape[-1]
    return np.eye(n) + rng.normal(size=shape) / np.sqrt(8 * n)


def one_system(n: int, rounds: int) -> Race:
    a = np.asfortranarray(near_identity(n, n))
    b = rng.normal(size=n)

    def peer() -> Array:
        return np.linalg.solve(a, b) if n <= 100 else scipy_solver(a, False)(b)

    return race(lambda: halfstep.solve(a, b), peer, rounds, repeats=5 + 400_000 // (n * n + 100))


def stack(n: int, rounds: int) -> Race:
    a = near_identity(3_000_000 // (n * n + 6), n, n)
    b = rng.normal(size=(len(a), n, 1))
    return race(lambda: halfstep.solve(a, b), lambda: np.linalg.solve(a, b), rounds)


def many_columns(a: Array, is_positive_definite: bool, columns: int, rounds: int) -> Race:
    b = rng.normal(size=(columns, len(a))).T
    return race(lambda: halfstep.solve(a, b), lambda: scipy_solver(a, is_positive_definite)(b), rounds)


def reused_factors(a: Array, solves: int, rounds: int) -> Race:
    vectors = rng.normal(size=(solves, len(a)))
    return race(
        lambda: list(map(halfstep.factor(a).solve, vectors)),
        lambda: list(map(scipy_solver(a, True), vectors)),
        rounds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    for n in 3, 30, 100, 300, 1000:
        print(f"| One system of order {n} | {one_system(n, rounds)} |", flush=True)
    for n in 3, 8, 32:
        print(f"| A stack of order {n} | {stack(n, rounds)} |", flush=True)
    general = np.asfortranarray(radiosity(3000)[0])
    covariance = np.asfortranarray(kriging(3000)[0])
    for columns in 10, 60, 500, 3000:
        lu = many_columns(general, False, columns, rounds)
        cholesky = many_columns(covariance, True, columns, rounds)
        print(f"| {columns} columns | LU {lu}, Cholesky {cholesky} |", flush=True)
    print(f"| `factor`, then 50 solves | {reused_factors(covariance, 50, rounds)} |")


if __name__ == "__main__":
    main()
