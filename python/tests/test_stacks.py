import numpy as np
import pytest
from scipy.linalg import hilbert

import halfstep

rng = np.random.default_rng(0)


def regular(*shape, dtype=float):
    noise = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype is complex else 0)
    return 3 * np.eye(shape[-1]) + noise / np.sqrt(shape[-1])


@pytest.mark.parametrize("n", [1, 3, 17])
@pytest.mark.parametrize(("of_a", "of_b"), [(float, float), (float, complex), (complex, float)])
@pytest.mark.parametrize(
    ("stack_of_a", "stack_of_b"),
    [((11,), (11,)), ((11,), ()), ((), (5,)), ((1, 4), (3, 1)), ((2, 1, 3), (5, 1)), ((0,), (1,))],
)
def test_stacks_broadcast_as_in_numpy(n, of_a, of_b, stack_of_a, stack_of_b):
    a = regular(*stack_of_a, n, n, dtype=of_a)
    b = rng.normal(size=(*stack_of_b, n, 2)) * (1 + 2j if of_b is complex else 1)
    expected = np.linalg.solve(a, b)
    x = halfstep.solve(a, b)
    assert (x.shape, x.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(x, expected, atol=1e-13)


def test_reports_follow_the_order_of_the_broadcast_stack():
    a = np.stack([np.eye(2), [[1, 2], [0, 1]]]).reshape(1, 2, 2, 2)
    _, reports = halfstep.solve(a, np.ones((3, 1, 2, 1)), report=True)
    assert [report.factorization for report in reports] == ["cholesky", "lu"] * 3


def test_errors_nan_keeps_the_good_systems_and_warns_once():
    a = regular(20, 4, 4)
    b = rng.normal(size=(20, 4, 1))
    expected = np.linalg.solve(a, b)
    a[6] = 1
    a[13, 0, 0] = np.inf
    b[17] = np.nan
    with pytest.raises(np.linalg.LinAlgError, match="system 6 "):
        halfstep.solve(a, b)
    with pytest.warns(halfstep.AccuracyWarning, match="3 of 20 systems.*system 6 ") as caught:
        x, reports = halfstep.solve(a, b, errors="nan", report=True)
    assert len(caught) == 1 and caught[0].filename == __file__
    expected[[6, 13, 17]] = np.nan
    np.testing.assert_allclose(x, expected, atol=1e-13)
    assert [index for index, report in enumerate(reports) if report is None] == [6, 13, 17]


def test_errors_nan_serves_one_system_and_one_matrix_with_many_b():
    with pytest.warns(halfstep.AccuracyWarning, match="singular"):
        assert np.isnan(halfstep.solve(np.ones((2, 2)), [1, 1], errors="nan")).all()
    with pytest.warns(halfstep.AccuracyWarning, match="1 of 2"):
        x = halfstep.solve(2 * np.eye(2), [[[np.nan], [1]], [[2], [4]]], errors="nan")
    np.testing.assert_array_equal(x[..., 0], [[np.nan, np.nan], [1, 2]])
    with pytest.raises(ValueError, match="3 rows"):
        halfstep.solve(np.eye(3), np.ones(2), errors="nan")
    with pytest.raises(ValueError, match="ignore"):
        halfstep.solve(np.eye(2), np.ones(2), errors="ignore")


def test_many_ill_conditioned_systems_give_one_warning():
    with pytest.warns(halfstep.AccuracyWarning, match="50 of 50 systems.*digits") as caught:
        halfstep.solve(np.tile(hilbert(10), (50, 1, 1)), np.ones(10))
    assert len(caught) == 1


@pytest.mark.parametrize("n", [6, 40, 900])
def test_full_accuracy_gives_the_last_bit(n):
    points = rng.random(n)
    a = np.rint(2.0**30 * np.exp(-(np.subtract.outer(points, points) ** 2))) + 64 * np.eye(n)
    exact = rng.integers(-9, 10, n).astype(float)
    x, report = halfstep.solve(a, a @ exact, accuracy="full", report=True)
    assert abs(x - exact).max() <= 2e-15 and report.error_estimate < 1e-15
    assert abs(np.linalg.solve(a, a @ exact) - exact).max() > 1e-12
