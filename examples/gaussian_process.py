"""Fits a Gaussian process by its marginal likelihood, and plots its mean and variance.

Usage: pip install scipy matplotlib && python examples/gaussian_process.py [plot.png]
"""

import sys
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import minimize

import halfstep

Array = NDArray[np.float64]
NOISE = 0.2


class Hyperparameters(NamedTuple):
    length: float
    signal: float
    noise: float


def truth(x: Array) -> Array:
    return np.sin(2 * x) + 0.4 * np.cos(5 * x)


def observe(count: int) -> tuple[Array, Array]:
    """Noisy values, with a gap in the middle where the variance should rise."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0.5, 4, count) * rng.choice([-1, 1], count)
    return x, truth(x) + NOISE * rng.normal(size=count)


def kernel(first: Array, second: Array, hyper: Hyperparameters) -> Array:
    return hyper.signal**2 * np.exp(-0.5 * ((first[:, np.newaxis] - second) / hyper.length) ** 2)


def factor(x: Array, hyper: Hyperparameters) -> halfstep.Factorization:
    covariance = kernel(x, x, hyper) + hyper.noise**2 * np.eye(len(x))
    # The determinant needs float64 factors, so narrow ones first would only add to the time.
    return halfstep.factor(covariance, precision="f64", copy=False)


def negative_log_likelihood(logarithms: Array, x: Array, y: Array) -> tuple[float, Array]:
    """Its value, and its gradient by the logarithms of the hyperparameters."""
    hyper = Hyperparameters(*np.exp(logarithms))
    factors = factor(x, hyper)
    weights = factors.solve(y)
    value = 0.5 * (y @ weights + factors.slogdet().logabsdet + len(x) * np.log(2 * np.pi))

    by_covariance = 0.5 * (factors.inv() - np.outer(weights, weights))
    by_kernel = by_covariance * kernel(x, x, hyper)
    by_length = (by_kernel * ((x[:, np.newaxis] - x) / hyper.length) ** 2).sum()
    by_signal = 2 * by_kernel.sum()
    by_noise = 2 * hyper.noise**2 * np.trace(by_covariance)
    return value, np.array([by_length, by_signal, by_noise])


def fit(x: Array, y: Array) -> Hyperparameters:
    start = np.log(Hyperparameters(length=0.3, signal=1.0, noise=0.5))
    bounds = [np.log([1e-2, 1e1])] * 3
    return Hyperparameters(
        *np.exp(minimize(negative_log_likelihood, start, (x, y), jac=True, bounds=bounds).x)
    )


def predict(x: Array, y: Array, new: Array, hyper: Hyperparameters) -> tuple[Array, Array]:
    """The mean and the variance of the function at the new points."""
    factors = factor(x, hyper)
    between = kernel(x, new, hyper)
    mean = between.T @ factors.solve(y)
    variance = hyper.signal**2 - (factors.whiten(between) ** 2).sum(0)
    return mean, variance


def main(path: str, count: int = 1500) -> Hyperparameters:
    x, y = observe(count)
    hyper = fit(x, y)
    new = np.linspace(-4.5, 4.5, 400)
    mean, variance = predict(x, y, new, hyper)

    figure = Figure(figsize=(8, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    spread = 2 * np.sqrt(variance)
    above.plot(x, y, ".", color="0.75", markersize=2, label="observed")
    above.fill_between(new, mean - spread, mean + spread, alpha=0.3, label="two standard deviations")
    above.plot(new, mean, label="mean")
    above.plot(new, truth(new), "k--", linewidth=0.8, label="truth")
    above.legend(ncols=4, loc="upper center")
    below.semilogy(new, variance)
    below.set(xlabel="x", ylabel="variance")
    figure.savefig(path)
    return hyper


if __name__ == "__main__":
    plot = sys.argv[1] if len(sys.argv) > 1 else "gaussian_process.png"
    found = main(plot)
    print(f"length {found.length:.3f}, signal {found.signal:.3f}, noise {found.noise:.3f} (truly {NOISE})")
    print(f"the plot is in {plot}")
