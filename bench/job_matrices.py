"""Dense systems as real jobs produce them. Each function takes the order n, and returns A and its own b."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import hankel1

Array = NDArray[np.float64 | np.complex128]
System = tuple[Array, Array]


def observations(points: Array, noise: float) -> Array:
    smooth = np.cos(5 * points[:, 0]) + points.sum(axis=1) ** 2
    return smooth + noise * np.random.default_rng(1).normal(size=len(points))


def gaussian_process(n: int, dimensions: int, length: float, variance_of_noise: float) -> System:
    """The squared-exponential covariance of scattered points."""
    points = np.random.default_rng(0).random((n, dimensions))
    covariance = np.exp(-cdist(points, points, "sqeuclidean") / (2 * length**2))
    return covariance + variance_of_noise * np.eye(n), observations(points, variance_of_noise**0.5)


def kriging(n: int) -> System:
    """Matérn's covariance with ν = 3/2, on a map."""
    points = np.random.default_rng(0).random((n, 2))
    distances = cdist(points, points) * np.sqrt(3) / 0.25
    return (1 + distances) * np.exp(-distances) + 1e-4 * np.eye(n), observations(points, 1e-2)


def time_series(n: int) -> System:
    """A rational quadratic covariance of sorted times."""
    times = np.sort(np.random.default_rng(0).random((n, 1)), axis=0)
    covariance = 1 / (1 + cdist(times, times, "sqeuclidean") / 0.05**2)
    return covariance + 1e-3 * np.eye(n), observations(times, 0.03)


def kernel_ridge(n: int) -> System:
    """The Laplacian kernel of 20 standardized features."""
    features = np.random.default_rng(0).normal(size=(n, 20))
    kernel = np.exp(-cdist(features, features, "cityblock") / 20)
    return kernel + 0.1 * np.eye(n), observations(features, 1.0)


def portfolio(n: int) -> System:
    """The minimum-variance weights under a shrunk sample covariance of correlated returns."""
    rng = np.random.default_rng(0)
    days = n // 2
    returns = rng.normal(size=(days, 8)) @ rng.normal(size=(8, n)) + 2 * rng.normal(size=(days, n))
    sample = np.cov(returns, rowvar=False)
    return 0.9 * sample + 0.1 * np.diag(np.diag(sample)), np.ones(n)


def cubic_spline(n: int) -> System:
    """Interpolation in space by r³ and a linear polynomial. It is symmetric and indefinite."""
    points = np.random.default_rng(0).random((n - 4, 3))
    polynomial = np.column_stack([np.ones(n - 4), points])
    a = np.block([[cdist(points, points) ** 3, polynomial], [polynomial.T, np.zeros((4, 4))]])
    return a, np.concatenate([observations(points, 0.0), np.zeros(4)])


def scattering(n: int) -> System:
    """The method of moments for a plane wave on a conducting elliptic cylinder, 12 segments a wavelength."""
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    points = np.column_stack([1.5 * np.cos(angles), np.sin(angles)])
    lengths = np.linalg.norm(np.roll(points, -1, axis=0) - points, axis=1)
    wavenumber = 2 * np.pi / (12 * lengths.max())
    a = lengths * hankel1(0, wavenumber * (cdist(points, points) + np.eye(n)))
    self_terms = 1 + 2j / np.pi * (np.log(wavenumber * lengths / 4) + np.euler_gamma - 1)
    np.fill_diagonal(a, lengths * self_terms)
    return a, np.exp(1j * wavenumber * points[:, 0])


def radiosity(n: int) -> System:
    """Light between patches of a room, whose form factors fall with the square of the distance."""
    rng = np.random.default_rng(0)
    patches = rng.random((n, 3))
    patches[np.arange(n), rng.integers(0, 3, n)] = rng.integers(0, 2, n)
    form_factors = 1 / (cdist(patches, patches, "sqeuclidean") + 1 / n)
    np.fill_diagonal(form_factors, 0)
    form_factors /= form_factors.sum(axis=1, keepdims=True)
    return np.eye(n) - rng.uniform(0.2, 0.9, (n, 1)) * form_factors, (patches[:, 2] == 1).astype(float)


def policy_evaluation(n: int) -> System:
    """Bellman's equation of a Markov decision process, with a discount of 0.99."""
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.full(n, 20 / n), size=n)
    return np.eye(n) - 0.99 * transitions, rng.random(n)


def equality_constrained(n: int) -> System:
    """The optimality conditions of a quadratic program. A fifth of the rows are constraints."""
    rng = np.random.default_rng(0)
    constraints = n // 5
    variables = n - constraints
    design = rng.normal(size=(variables // 2, variables))
    hessian = design.T @ design / variables + 0.05 * np.eye(variables)
    jacobian = rng.normal(size=(constraints, variables)) / np.sqrt(variables)
    a = np.block([[hessian, jacobian.T], [jacobian, np.zeros((constraints, constraints))]])
    return a, rng.normal(size=n)


@dataclass(frozen=True)
class Job:
    make: Callable[[int], System]
    is_positive_definite: bool


JOBS = {
    "Gaussian process, 2-D, noise 1e-3": Job(
        partial(gaussian_process, dimensions=2, length=0.15, variance_of_noise=1e-3), True
    ),
    "Gaussian process, 3-D, jitter 1e-7": Job(
        partial(gaussian_process, dimensions=3, length=0.5, variance_of_noise=1e-7), True
    ),
    "Gaussian process, 6-D, jitter 1e-6": Job(
        partial(gaussian_process, dimensions=6, length=0.6, variance_of_noise=1e-6), True
    ),
    "Kriging": Job(kriging, True),
    "Time series": Job(time_series, True),
    "Kernel ridge": Job(kernel_ridge, True),
    "Portfolio": Job(portfolio, True),
    "Cubic spline": Job(cubic_spline, False),
    "Scattering": Job(scattering, False),
    "Radiosity": Job(radiosity, False),
    "Policy evaluation": Job(policy_evaluation, False),
    "Quadratic program": Job(equality_constrained, False),
}
