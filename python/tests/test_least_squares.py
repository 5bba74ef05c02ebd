import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import halfstep

rng = np.random.default_rng(0)


def normal(shape, kind=float):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape) if kind is complex else rng.normal(size=shape)


def error(x, exact):
    return abs(x - exact).max() / abs(exact).max()


def with_singular_values(m, n, values, kind=float):
    left = np.linalg.qr(normal((m, len(values)), kind))[0]
    right = np.linalg.qr(normal((n, len(values)), kind))[0]
    return (left * values) @ right.conj().T


def exact_fit(a, b):
    """By the normal equations in rational numbers."""
    rational = np.vectorize(Fraction, [object])
    rows = rational(a).T @ rational(np.column_stack([a, b]))
    for step in range(len(rows)):
        rows[step] /= rows[step, step]
        for other in set(range(len(rows))) - {step}:
            rows[other] -= rows[other, step] * rows[step]
    return rows[:, -1].astype(float)


@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (1, 9), (60, 60), (2500, 70), (70, 2500), (700, 450)])
@pytest.mark.parametrize("kinds", [(float, float), (float, complex), (complex, float), (complex, complex)])
@pytest.mark.parametrize("order", "CF")
def test_every_shape_and_type_agrees_with_numpy(shape, kinds, order):
    a = np.asarray(normal(shape, kinds[0]), order=order)
    b = normal((shape[0], 3), kinds[1])
    x, report = halfstep.lstsq(a, b, report=True)
    assert error(x, np.linalg.lstsq(a, b, rcond=None)[0]) < 1e-11
    assert (report.m, report.n, report.rank) == (*shape, min(shape))
    np.testing.assert_allclose(report.residual_norms, np.linalg.norm(b - a @ x, axis=0), atol=1e-11)
    assert report.residual_norm == pytest.approx(np.linalg.norm(b - a @ x), abs=1e-11)
    assert halfstep.lstsq(a, b[:, 0]).shape == (shape[1],)


@pytest.mark.filterwarnings("ignore::halfstep.AccuracyWarning")
@pytest.mark.parametrize("kappa", [1e1, 1e4, 1e6, 1e9, 1e12])
@pytest.mark.parametrize("noise", [0, 1e-8, 1])
def test_it_is_as_accurate_as_lapack_and_knows_its_error(kappa, noise):
    a = with_singular_values(200, 8, np.geomspace(1, 1 / kappa, 8))
    b = a @ normal(8) + noise * normal(200)
    exact = exact_fit(a, b)
    x, report = halfstep.lstsq(a, b, report=True)
    assert error(x, exact) <= max(30 * error(np.linalg.lstsq(a, b, rcond=None)[0], exact), 1e-14)
    assert error(x, exact) <= 100 * report.error_estimate
    assert report.factorization == ("cholesky" if kappa < 1e7 else "qr")


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (40, 40)])
def test_a_low_rank_gives_the_shortest_x_and_a_warning(shape, kind):
    a = with_singular_values(*shape, np.geomspace(1, 0.01, 25), kind)
    b = normal((shape[0], 2), kind)
    with pytest.warns(halfstep.AccuracyWarning, match="rank 25"):
        x, report = halfstep.lstsq(a, b, report=True)
    assert (report.rank, report.factorization) == (25, "svd")
    assert error(x, np.linalg.lstsq(a, b, rcond=None)[0]) < 1e-11


def test_the_warning_names_the_dependent_columns_and_units_do_not_matter():
    a = np.column_stack([normal((500, 2)), np.ones(500), np.eye(3)[rng.integers(3, size=500)], np.zeros(500)])
    b = normal(500)
    units = np.array([1e-30, 1e25, 1, 1, 1, 1, 1])
    with pytest.warns(halfstep.AccuracyWarning, match=r"rank 5.*\(3, 4, 5, 6, 7, counting from 1\)"):
        x = halfstep.lstsq(a * units, b)
    assert error(x * units, np.linalg.lstsq(a, b, rcond=None)[0]) < 1e-12
    assert x[-1] == 0


@pytest.mark.filterwarnings("ignore::halfstep.AccuracyWarning")
@pytest.mark.parametrize("rcond", [3e-3, 3e-7, 2.0, 0.0, -1])
def test_rcond_means_what_it_does_in_numpy(rcond):
    a = with_singular_values(90, 30, np.geomspace(1, 1e-8, 30)) * np.geomspace(1, 100, 30)
    b = a @ normal(30)
    x, report = halfstep.lstsq(a, b, rcond=rcond, report=True)
    assert report.rank == (np.linalg.svd(a, compute_uv=False) > rcond * np.linalg.norm(a, 2)).sum()
    np.testing.assert_allclose(x, np.linalg.pinv(a, max(rcond, 0)) @ b, atol=1e-4)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_a_ridge_is_further_rows(shape, kind):
    a = with_singular_values(*shape, np.ones(10), kind)
    b = normal(shape[0], kind)
    stacked = np.vstack([a, 0.5 * np.eye(shape[1])])
    x, report = halfstep.lstsq(a, b, ridge=0.25, report=True)
    assert error(x, np.linalg.lstsq(stacked, np.r_[b, np.zeros(shape[1])], rcond=None)[0]) < 1e-13
    assert report.residual_norm == pytest.approx(np.linalg.norm(b - a @ x))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
def test_an_empty_matrix_gives_zeros(shape):
    x, report = halfstep.lstsq(np.ones(shape), np.ones(shape[0]), report=True)
    assert x.tolist() == [0] * shape[1]
    assert (report.rank, report.residual_norm) == (0, pytest.approx(shape[0] ** 0.5))


def test_bad_input_is_named():
    a = normal((5, 3))
    b = normal(5)
    for message, call in {
        "b must have 5 rows": lambda: halfstep.lstsq(a, b[:4]),
        "ridge must be finite and not negative": lambda: halfstep.lstsq(a, b, ridge=-1),
        "rcond must be finite": lambda: halfstep.lstsq(a, b, rcond=np.nan),
        r"a must be \(m, n\)": lambda: halfstep.lstsq(a[np.newaxis], b),
        "b holds inf in row 1": lambda: halfstep.lstsq(a, np.r_[np.inf, b[1:]]),
        "A holds NaN in row 1, column 2": lambda: halfstep.lstsq([[1, np.nan, 3]], [1]),
        "lstsq": lambda: halfstep.solve(a, b),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(np.linalg.LinAlgError, match="too large or too small"):
        halfstep.lstsq(a * 1e-300, b * 1e300)


@pytest.mark.parametrize("order", "CF")
def test_numpy_makes_no_copy_of_a(order):
    a = np.asarray(normal((20_000, 50)), order=order)
    b = normal(20_000)
    tracemalloc.start()
    halfstep.lstsq(a, b)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < a.nbytes / 20
