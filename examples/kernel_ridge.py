"""Kernel ridge regression with halfstep's solver, beside scikit-learn's. Needs scikit-learn."""

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import halfstep

TRAINING, TESTING, GAMMA, ALPHA = 4000, 500, 0.5, 0.1


def main() -> tuple[float, halfstep.Report]:
    """The largest difference between the two libraries' predictions, and the solver's report."""
    points, targets = make_friedman1(TRAINING + TESTING, noise=1, random_state=0)
    known, new, targets = points[:TRAINING], points[TRAINING:], targets[:TRAINING]

    kernel = rbf_kernel(known, gamma=GAMMA)
    kernel[np.diag_indices(TRAINING)] += ALPHA
    weights, report = halfstep.solve(kernel, targets, report=True)
    ours = rbf_kernel(new, known, gamma=GAMMA) @ weights

    theirs = KernelRidge(ALPHA, kernel="rbf", gamma=GAMMA).fit(known, targets).predict(new)
    return float(abs(ours - theirs).max()), report


if __name__ == "__main__":
    gap, report = main()
    print(f"{report.precision} {report.factorization}, {report.iterations} steps, {report.seconds:.2f} s")
    print(f"the predictions differ from scikit-learn's by at most {gap:.1e}")
