"""Estimators with the names and habits of scikit-learn's. Only they need that library, from 1.6."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._click_estimators import ClickClassifier, ClickRegressor
from ._least_squares import fit, lstsq
from ._matrices import Array, warn
from ._report import AccuracyWarning
from ._sample_weights import checked_weights
from ._solver import solve

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["ClickClassifier", "ClickRegressor", "KernelRidge", "LinearRegression", "Ridge"]


class _Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> "Self":
        """Fit to the rows of X. y has one target for each row, or several. Neither is changed."""
        features, targets = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, multi_output=True, y_numeric=True
        )
        self._fit(features, np.asarray(targets, np.float64), checked_weights(sample_weight, len(targets)))
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Predict the targets of the rows of X."""
        check_is_fitted(self)
        return self._predict(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False))

    def _fit(self, features: Any, targets: Array, weights: Array | None) -> None:
        raise NotImplementedError

    def _predict(self, features: Any) -> Array:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _LinearModel(_Regressor):
    fit_intercept: bool

    def _fit_linear(self, features: Any, targets: Array, weights: Array | None, alpha: ArrayLike) -> int:
        """Sets the coefficients, and returns the rank."""
        a = features.toarray() if hasattr(features, "toarray") else features
        b = targets.reshape(len(targets), -1)
        if weights is not None and not weights.all():
            a = a[weights > 0]
            b = b[weights > 0]
            weights = weights[weights > 0]
        a, mean_of_a = _prepared(a, weights, self.fit_intercept)
        b, mean_of_b = _prepared(b, weights, self.fit_intercept)

        coefficients = np.empty((b.shape[1], a.shape[1]))
        for ridge, chosen in _penalties(alpha, b.shape[1]):
            x, report = fit(a, b[:, chosen], ridge)
            coefficients[chosen] = x.T
            # One-hot features with an intercept are always dependent, so that first warning is left out.
            warn(report.warnings[1:] if report.rank < min(a.shape) else report.warnings)
        intercepts = mean_of_b - coefficients @ mean_of_a
        self.coef_ = coefficients[0] if targets.ndim == 1 else coefficients
        self.intercept_ = intercepts[0] if targets.ndim == 1 or not self.fit_intercept else intercepts
        return report.rank

    def _predict(self, features: Any) -> Array:
        return np.asarray(features @ self.coef_.T + self.intercept_)


class LinearRegression(_LinearModel):
    """Ordinary least squares, by `halfstep.lstsq`.

    Args:
        fit_intercept: whether the model has a constant term.
        copy_X, n_jobs: accepted as in scikit-learn, and not needed.

    Attributes:
        coef_, intercept_: as in scikit-learn. If features are dependent, coef_ is the shortest that fits.
        rank_: the rank of X, after centring if there is an intercept.
    """

    def __init__(self, *, fit_intercept: bool = True, copy_X: bool = True, n_jobs: int | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    def _fit(self, features: Any, targets: Array, weights: Array | None) -> None:
        self.rank_ = self._fit_linear(features, targets, weights, 0.0)


class Ridge(_LinearModel):
    """Least squares with the penalty alpha·‖coef‖², by `halfstep.lstsq`.

    Args:
        alpha: one penalty, or one for each target.
        fit_intercept: whether the model has a constant term, which is not penalised.
        copy_X: accepted as in scikit-learn, and not needed.

    Attributes:
        coef_, intercept_: as in scikit-learn.
    """

    def __init__(self, alpha: ArrayLike = 1.0, *, fit_intercept: bool = True, copy_X: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X

    def _fit(self, features: Any, targets: Array, weights: Array | None) -> None:
        self._fit_linear(features, targets, weights, self.alpha)
        # scikit-learn's Ridge, unlike its LinearRegression, takes a single column for a vector.
        if self.coef_.shape[:-1] == (1,):
            self.coef_ = self.coef_[0]


class KernelRidge(_Regressor):
    """Kernel ridge regression, by `halfstep.solve`. The arguments are those of scikit-learn's KernelRidge.

    Attributes:
        dual_coef_, X_fit_: as in scikit-learn.
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: str | Callable[..., float] = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params

    def _fit(self, features: Any, targets: Array, weights: Array | None) -> None:
        a = self._kernel(features, None)
        if hasattr(a, "toarray"):
            a = a.toarray()
        elif self.kernel == "precomputed":
            a = a.copy()
        roots = np.ones((len(a), 1)) if weights is None else np.sqrt(weights)[:, np.newaxis]
        if weights is not None:
            a *= roots
            a *= roots.T
        b = roots * targets.reshape(len(targets), -1)

        diagonal = a.diagonal().copy()
        duals = np.empty_like(b)
        for ridge, chosen in _penalties(self.alpha, b.shape[1]):
            np.fill_diagonal(a, diagonal + ridge)
            try:
                duals[:, chosen] = solve(a, b[:, chosen])
            except np.linalg.LinAlgError:
                message = "the kernel matrix is singular, so it is fitted by least squares; raise alpha"
                warnings.warn(message, AccuracyWarning, stacklevel=3)
                duals[:, chosen] = lstsq(a, b[:, chosen])
        self.dual_coef_ = (roots * duals).reshape(targets.shape)
        self.X_fit_ = features

    def _predict(self, features: Any) -> Array:
        return np.asarray(self._kernel(features, self.X_fit_) @ self.dual_coef_)

    def _kernel(self, first: Any, second: Any) -> Any:
        named = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        parameters = (self.kernel_params or {}) if callable(self.kernel) else named
        return pairwise_kernels(first, second, metric=self.kernel, filter_params=True, **parameters)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _prepared(values: Array, weights: Array | None, centres: bool) -> tuple[Array, Array]:
    """The rows with their mean removed and times the roots of their weights, and that mean."""
    if not centres:
        scaled = values if weights is None else values * np.sqrt(weights)[:, np.newaxis]
        return scaled, np.zeros(values.shape[1])
    # Taking away one row first leaves a constant column exactly zero, and no large offset to round.
    origin = values[0 if weights is None else weights.argmax()]
    centred = values - origin
    offset = centred.mean(0) if weights is None else weights @ centred / weights.sum()
    centred -= offset
    if weights is not None:
        centred *= np.sqrt(weights)[:, np.newaxis]
    return centred, origin + offset


def _penalties(alpha: ArrayLike, targets: int) -> list[tuple[float, Array]]:
    """Each distinct penalty, with a mask of the targets that have it."""
    alphas = np.asarray(alpha, np.float64).ravel()
    if alphas.size not in (1, targets):
        raise ValueError(f"alpha must be one number or one for each of {targets} targets, not {alphas.size}")
    if not (np.isfinite(alphas) & (alphas >= 0)).all():
        raise ValueError(f"alpha must be finite and not negative, but it is {alpha!r}")
    alphas = np.broadcast_to(alphas, targets)
    return [(float(value), alphas == value) for value in np.unique(alphas)]
