"""halfstep.linalg.solve, in SciPy's and NumPy's own tests of their solve, which ship in their wheels."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

import halfstep.linalg

rng = np.random.default_rng(0)


@pytest.mark.parametrize("module", ["scipy.linalg.tests.test_basic", "numpy.linalg.tests.test_linalg"])
def test_the_peers_own_tests_pass_but_for_the_known_differences(module, tmp_path):
    (tmp_path / "pytest.ini").write_text(f"[pytest]\npythonpath = {Path(__file__).parent}\n")
    tests = importlib.util.find_spec(module).origin + "::TestSolve"
    options = ["-q", "-c", "pytest.ini", "--noconftest", "-p", "peer_tests", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, tests], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    print(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("assume_a", ["sym", "her", "pos", "upper triangular", "tridiagonal"])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("shape", [(300, 300), (2, 5, 5)])
def test_only_what_the_structure_names_is_read(assume_a, lower, shape):
    n = shape[-1]
    a = rng.normal(size=shape) + 1j * rng.normal(size=shape) * (1 - np.eye(n)) + 10 * n**0.5 * np.eye(n)
    b = rng.normal(size=(n, 2))
    expected = scipy.linalg.solve(a, b, lower, assume_a=assume_a)
    np.testing.assert_allclose(halfstep.linalg.solve(a, b, lower, assume_a=assume_a), expected, atol=1e-14)


@pytest.mark.parametrize(("dtype", "n"), [(np.float32, 8), (np.float64, 14)])
def test_a_matrix_beyond_the_precision_of_its_type_gets_scipys_warning(dtype, n):
    hilbert = scipy.linalg.hilbert(n).astype(dtype)
    b = np.ones(n, dtype)
    assert halfstep.linalg.solve(hilbert[:4, :4], b[:4]).dtype == dtype
    with pytest.warns(scipy.linalg.LinAlgWarning, match="ill-conditioned matrix detected: rcond"):
        halfstep.linalg.solve(hilbert, b)
    with pytest.warns(scipy.linalg.LinAlgWarning, match="first in slice 1"):
        halfstep.linalg.solve([np.eye(n, dtype=dtype), hilbert], b)
