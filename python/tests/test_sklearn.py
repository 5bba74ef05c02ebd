import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import sklearn.kernel_ridge
import sklearn.linear_model
import threadpoolctl
from sklearn.utils.estimator_checks import parametrize_with_checks

import halfstep
from halfstep.sklearn import KernelRidge, LinearRegression, Ridge

rng = np.random.default_rng(0)
PEERS = {
    LinearRegression: sklearn.linear_model.LinearRegression,
    Ridge: sklearn.linear_model.Ridge,
    KernelRidge: sklearn.kernel_ridge.KernelRidge,
}


@pytest.mark.filterwarnings("default")
@parametrize_with_checks([LinearRegression(), Ridge(), KernelRidge(), KernelRidge(kernel="precomputed")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        LinearRegression(),
        LinearRegression(fit_intercept=False),
        Ridge(0.3),
        Ridge(fit_intercept=False),
        KernelRidge(0.1, kernel="rbf", gamma=0.02),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(80, 6), (12, 30)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_fit_is_scikit_learns(estimator, shape, targets, is_weighted):
    x = rng.normal(3, size=shape)
    y = rng.normal(size=(shape[0], *targets))
    weights = rng.integers(4, size=shape[0]) if is_weighted else None
    given = x.copy()
    estimator.fit(x, y, weights)
    peer = PEERS[type(estimator)](**estimator.get_params()).fit(x, y, weights)
    np.testing.assert_array_equal(x, given)
    np.testing.assert_allclose(estimator.predict(x + 1), peer.predict(x + 1), atol=1e-9, strict=True)
    for name in {"coef_", "intercept_", "dual_coef_"} & set(vars(peer)):
        np.testing.assert_allclose(getattr(estimator, name), getattr(peer, name), atol=1e-9, strict=True)


@pytest.mark.parametrize("kind", [Ridge, KernelRidge])
def test_each_target_can_have_its_own_penalty(kind):
    x = rng.normal(size=(40, 5))
    y = rng.normal(size=(40, 3))
    alpha = np.array([1.0, 30.0, 1.0])
    np.testing.assert_allclose(kind(alpha).fit(x, y).predict(x), PEERS[kind](alpha).fit(x, y).predict(x))


def test_one_hot_and_constant_features_get_no_weight_of_their_own():
    levels = rng.integers(4, size=999)
    x = scipy.sparse.csr_array(np.column_stack([np.eye(4)[levels], np.full(999, 0.1)]))
    model = LinearRegression().fit(x, levels)
    assert model.rank_ == 3
    np.testing.assert_allclose(model.coef_, [-1.5, -0.5, 0.5, 1.5, 0], atol=1e-12)


def test_a_singular_kernel_is_fitted_by_least_squares():
    x = rng.normal(size=(30, 2))
    with pytest.warns(halfstep.AccuracyWarning) as caught:
        model = KernelRidge(0).fit(x, x @ [1, 2])
    assert "singular" in str(caught[0].message)
    np.testing.assert_allclose(model.predict([[1, 1]]), [3])


def test_threadpoolctl_lists_and_limits_the_threads():
    def threads():
        return halfstep.solve(np.eye(2), np.ones(2), report=True)[1].threads

    usual = threads()
    listed = [own for own in threadpoolctl.threadpool_info() if own["internal_api"] == "halfstep"]
    assert [(own["num_threads"], own["version"]) for own in listed] == [(usual, halfstep.__version__)]
    with threadpoolctl.threadpool_limits(usual + 1, user_api="blas"):
        assert threads() == usual + 1
        with threadpoolctl.threadpool_limits(1):
            assert threads() == 1
    assert threads() == usual


def test_halfstep_needs_none_of_the_other_libraries():
    code = """
import sys
sys.modules.update(dict.fromkeys(["scipy", "sklearn", "torch", "threadpoolctl"]))
import halfstep
assert halfstep.linalg.solve(2, [4]) == 2 and halfstep.lstsq([[2]], [4]) == 2
"""
    subprocess.run([sys.executable, "-c", code], check=True)
