import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import halfstep


def system(n, columns=None, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.random((n, n)) - 0.5 + np.sqrt(n) * np.eye(n)[rng.permutation(n)]
    return a, rng.normal(size=n if columns is None else (n, columns))


def assert_solves(a, x, b):
    np.testing.assert_allclose(x, np.linalg.solve(np.asarray(a, float), np.asarray(b, float)), atol=1e-13)
    assert x.shape == np.shape(b) and x.dtype == np.float64


@pytest.mark.parametrize("precision", ["i16", "bf16", "f16", "f32", "f64"])
@pytest.mark.parametrize("columns", [None, 0, 1, 7])
def test_each_precision_agrees_with_numpy(precision, columns):
    a, b = system(200, columns)
    x, report = halfstep.solve(a, b, precision=precision, fallback=False, threads=2, report=True)
    assert_solves(a, x, b)
    assert (report.n, report.precision, report.factorization, report.threads) == (200, precision, "lu", 2)
    assert report.verified and report.attempts[-1].outcome == "solved"


def unaligned(array):
    shifted = np.zeros(array.nbytes + 1, np.uint8)[1:].view(float).reshape(array.shape)
    shifted[...] = array
    return shifted


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "spell",
    [
        np.asfortranarray,
        unaligned,
        read_only,
        lambda m: m.tolist(),
        lambda m: m[::-1].copy()[::-1],
        lambda m: np.repeat(m, 2, axis=1)[:, ::2],
        lambda m: m.astype(">f8"),
        lambda m: m.astype(np.float32),
        lambda m: np.rint(9 * m).astype(np.int16),
    ],
)
def test_any_layout_and_real_type_is_accepted(spell):
    a, b = map(spell, system(30, 4))
    assert_solves(a, halfstep.solve(a, b), b)


def test_a_can_be_its_own_right_hand_side():
    a, _ = system(40)
    np.testing.assert_allclose(halfstep.solve(a, a), np.eye(40), atol=1e-14)


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (np.ones((2, 3)), np.ones(2), {}, "2 x 3"),
        (np.eye(3), np.ones(2), {}, "3 rows"),
        (np.ones(3), np.ones(3), {}, "2-D"),
        ([[1, 0], [np.nan, 1]], [1, 1], {}, "NaN in row 2, column 1"),
        (np.eye(2), [1, np.inf], {}, "b holds inf"),
        (np.eye(2), [1, 1], {"assume": "upper"}, "upper"),
        ([["1"]], [1], {}, "real or complex numbers"),
        (np.ma.masked_equal(np.eye(2), 0), [1, 1], {}, "masked"),
        (np.eye(2), [1, 1], {"precision": "f8"}, "f8"),
        (np.eye(2), [1, 1], {"threads": -1}, "threads"),
    ],
)
def test_bad_input_is_a_value_error(a, b, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        halfstep.solve(a, b, **options)
    assert not isinstance(caught.value, np.linalg.LinAlgError)


def test_singular_raises_unless_forced():
    a = np.array([[1.0, 2], [2, 4]])
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        halfstep.solve(a, a.sum(1))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        halfstep.factor(a)
    with pytest.warns(halfstep.AccuracyWarning, match="singular"):
        x, report = halfstep.solve(a, a.sum(1), force=True, report=True)
    assert np.allclose(a @ x, a.sum(1)) and not report.verified


def test_ill_conditioned_warns_at_the_callers_line():
    with pytest.warns(halfstep.AccuracyWarning, match="digit") as caught:
        halfstep.solve([[1, 1], [1, 1 + 1e-14]], [1, 2])
    assert caught[0].filename == __file__


def test_factor_keeps_a_copy_unless_told_not_to():
    a, b = system(300, 2)
    original, references = a.copy(), sys.getrefcount(a)
    copied, lent = halfstep.factor(a, precision="i16"), halfstep.factor(a, copy=False)
    assert sys.getrefcount(a) == references + 1
    assert_solves(a, lent.solve(b), b)
    a[:] = 0
    x, report = copied.solve(b[:, 0], report=True)
    assert_solves(original, x, b[:, 0])
    assert report.precision == "i16" and report.rcond == copied.report.rcond


def test_read_matrix(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("u;v\n1,5;2\n3;5\n")
    with pytest.warns(halfstep.InputWarning, match="header"):
        assert halfstep.read_matrix(path).tolist() == [[1.5, 2], [3, 5]]
    path.write_text("1,2\n3,x\n")
    with pytest.raises(ValueError, match="a.csv.*line 2"):
        halfstep.read_matrix(path)
    with pytest.raises(FileNotFoundError):
        halfstep.read_matrix(tmp_path / "missing.csv")


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", ">f2", "<i8", ">i2", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
def test_read_matrix_reads_what_numpy_saves(tmp_path, dtype, order):
    a = np.arange(12).reshape(3, 4).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", a)
    assert np.array_equal(halfstep.read_matrix(tmp_path / "a.npy"), a)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("order", "CF")
def test_solve_makes_no_copy_of_a(order):
    script = f"""
import re, numpy as np, halfstep
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
a = np.ones((4000, 4000), order="{order}")
np.fill_diagonal(a, 4000)
before = peak()
halfstep.solve(a, np.ones(4000), threads=2)
print((peak() - before) / a.nbytes)
"""
    assert 0.5 <= float(subprocess.check_output([sys.executable, "-c", script])) < 1


def test_another_thread_runs_during_a_solve_and_can_interrupt_it():
    a, b = system(5000, 1000)
    raised_by, helper = [], threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    # A signal that waited for the end of the call would be raised after it, and not by it.
    sys.setprofile(lambda _, event, function: event == "c_exception" and raised_by.append(function.__name__))
    try:
        helper.start()
        with pytest.raises(KeyboardInterrupt):
            halfstep.solve(a, b, precision="f64", threads=1)
    finally:
        sys.setprofile(None)
    assert "solve" in raised_by


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_solve():
    a, b = system(400)
    x = halfstep.solve(a, b, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(halfstep.solve, (a, b), {"threads": 2}).get(60), x)
