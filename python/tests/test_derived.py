"""Determinants, inverses, Cholesky's L, and pickles."""

import copy
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import halfstep

rng = np.random.default_rng(0)


def general(*shape, kind=float):
    a = rng.normal(size=shape)
    return a + 1j * rng.normal(size=shape) if kind is complex else a


def definite(n, kind=float):
    a = general(n, n, kind=kind)
    units = 10.0 ** rng.integers(-3, 3, n)
    return (a @ a.conj().T / n + np.eye(n)) * units * units[:, np.newaxis]


def assert_close(x, expected, tolerance=1e-10):
    assert x.shape == expected.shape and x.dtype == expected.dtype
    assert abs(x - expected).max() <= tolerance * abs(expected).max()


@pytest.mark.parametrize(
    "shape", [(1, 1), (5, 5), (40, 40), (150, 150), (600, 600), (3, 7, 4, 4), (3, 90, 90)]
)
@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("order", "CF")
def test_slogdet_and_inv_agree_with_numpy(shape, kind, order):
    a = np.asarray(general(*shape, kind=kind), order=order)
    found = halfstep.slogdet(a)
    expected = np.linalg.slogdet(a)
    assert type(found.sign) is type(expected[0])
    assert_close(found.sign, expected[0])
    np.testing.assert_allclose(found.logabsdet, expected[1], rtol=1e-12, atol=1e-12)
    assert_close(halfstep.inv(a), np.linalg.inv(a))


@pytest.mark.parametrize("n", [3, 700])
@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("options", [{}, {"precision": "i16"}, {"assume": "general"}])
def test_a_factorization_gives_them_all_in_float64(n, kind, options):
    a = definite(n, kind)
    b = general(2, n, 3, kind=complex)
    factors = halfstep.factor(a, **options)
    lower = np.linalg.cholesky(a)
    assert factors.slogdet() == pytest.approx(tuple(np.linalg.slogdet(a)), rel=1e-12)
    assert_close(factors.inv(), np.linalg.inv(a))
    assert_close(factors.cholesky(), lower)
    assert_close(factors.whiten(b), np.linalg.solve(lower, b))
    assert_close(factors.whiten(b[0, :, 0].real), np.linalg.solve(lower, b[0, :, 0].real))
    assert_close(factors.solve(b[0]), np.linalg.solve(a, b[0]))


def test_a_matrix_that_is_only_nearly_symmetric_is_taken_whole():
    a = np.ones((600, 600)) + 1e-3 * np.eye(600) + 1e-9 * np.triu(general(600, 600), 1)
    factors = halfstep.factor(a)
    assert factors.report.factorization == "cholesky"
    assert_close(factors.inv(), np.linalg.inv(a), 1e-8)


def test_singular_and_ill_conditioned_matrices():
    assert halfstep.slogdet([[1, 2], [2, 4]]) == (0, -np.inf)
    assert halfstep.slogdet([np.eye(2), np.zeros((2, 2))]).sign.tolist() == [1, 0]
    hilbert = 1 / (1 + np.add.outer(np.arange(11), np.arange(11)))
    with pytest.warns(halfstep.AccuracyWarning, match="of the determinant can be trusted"):
        halfstep.slogdet(hilbert)
    with pytest.warns(halfstep.AccuracyWarning, match="1 of 2 systems.*system 1"):
        halfstep.inv([np.eye(11), hilbert])
    for n in 4, 200:
        with pytest.raises(np.linalg.LinAlgError, match="system 1 of the stack.*singular"):
            halfstep.inv([np.eye(n), np.ones((n, n))])
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        halfstep.factor([[1, 2], [2, 1]]).cholesky()


def test_empty_and_bad_input():
    assert halfstep.slogdet(np.ones((0, 0))) == (1, 0)
    assert halfstep.inv(np.ones((0, 3, 3))).shape == (0, 3, 3)
    a = np.eye(200)
    a[3, 5] = np.nan
    for call in halfstep.inv, halfstep.slogdet:
        with pytest.raises(ValueError, match="^A holds NaN in row 4, column 6"):
            call(a)
        with pytest.raises(ValueError, match="must be square"):
            call(a[:3])
    with pytest.raises(ValueError, match="b holds NaN"):
        halfstep.factor(np.eye(200)).whiten(a)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", [float, complex])
def test_a_pickle_keeps_the_matrix_and_the_options(order, kind):
    factors = halfstep.factor(np.asarray(general(50, 50, kind=kind), order=order), precision="i16", threads=1)
    b = general(50)
    for restored in pickle.loads(pickle.dumps(factors)), copy.deepcopy(factors):
        assert (restored.report.precision, restored.report.threads) == ("i16", 1)
        assert restored.solve(b).tobytes() == factors.solve(b).tobytes()


def test_version_1_of_the_pickle_loads_and_damage_is_noticed():
    stored = (Path(__file__).parent / "factorization-version-1.pickle").read_bytes()
    assert pickle.loads(stored).solve([6, 8]) == pytest.approx([1, 2])
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(stored.replace(np.float64(4).tobytes(), np.float64(5).tobytes()))
    with pytest.raises(ValueError, match="version 2"):
        halfstep.factor([[1]]).__setstate__({"version": 2})


def test_the_example_finds_the_noise_of_its_data(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/gaussian_process.py"))
    found = example["main"](tmp_path / "plot.png", 400)
    assert found.noise == pytest.approx(example["NOISE"], rel=0.1)
    assert (tmp_path / "plot.png").stat().st_size > 10_000
