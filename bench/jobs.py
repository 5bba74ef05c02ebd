"""halfstep.solve on the matrices of real jobs, against the factors that a SciPy expert would choose.

Usage: pip install . scipy && python bench/jobs.py [--n 2000 4000] [--rounds 5]
"""

import argparse
import statistics
import warnings
from collections.abc import Callable

import numpy as np
import scipy.linalg
from job_matrices import JOBS, Array, Job
from timing import race

import halfstep


def scipy_solver(a: Array, is_positive_definite: bool) -> Callable[[Array], Array]:
    if is_positive_definite:
        cholesky = scipy.linalg.cho_factor(a, lower=True, check_finite=False)
        return lambda b: scipy.linalg.cho_solve(cholesky, b, check_finite=False)
    lu = scipy.linalg.lu_factor(a, check_finite=False)
    return lambda b: scipy.linalg.lu_solve(lu, b, check_finite=False)


def error(x: Array, exact: Array) -> float:
    return float(abs(x - exact).max() / abs(exact).max())


def measure(name: str, job: Job, n: int, rounds: int) -> float:
    """Prints one row of the table, and returns its ratio."""
    a, b = job.make(n)
    by_columns = np.asfortranarray(a)

    def peer() -> Array:
        return scipy_solver(by_columns, job.is_positive_definite)(b)

    result = race(lambda: halfstep.solve(a, b), peer, rounds)
    x, report = halfstep.solve(a, b, report=True)
    exact = halfstep.solve(a, b, accuracy="full")
    panels = " + ".join(f"{count} {precision}" for precision, count in report.panels.items() if count)
    print(
        f"| {name} | {n} | {panels} | {len(report.attempts)} | {report.iterations} | {result.seconds:.3f} "
        f"| {result} | {error(x, exact):.0e} | {error(peer(), exact):.0e} |",
        flush=True,
    )
    return result.ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, nargs="+", default=[2000, 4000])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", halfstep.AccuracyWarning)
    print("| Job | n | Panels | Attempts | Steps | Seconds | Against SciPy | Error | SciPy's error |")
    for n in options.n:
        ratios = [measure(name, job, n, options.rounds) for name, job in JOBS.items()]
        print(f"n = {n}: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
