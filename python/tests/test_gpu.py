"""The gpu device from Python. Without an adapter these tests fail: scripts/lavapipe.sh provides one."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import halfstep
from halfstep.graph import Engine, Graph, Optimizer, repeat

rng = np.random.default_rng(0)
A = rng.normal(size=(200, 200)) + 40 * np.eye(200)[rng.permutation(200)]
B = rng.normal(size=200)


def in_a_process(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "a", [A, np.asfortranarray(A), A @ A.T, A + 1j * A.T / 10], ids=["C", "F", "pos", "z"]
)
def test_a_solve_runs_on_the_gpu_and_is_as_good_as_numpys(a):
    x, report = halfstep.solve(a, B, device="gpu", report=True)
    np.testing.assert_allclose(x, np.linalg.solve(a, B), rtol=0, atol=1e-13 * abs(x).max())
    assert (report.device, report.adapter, report.precision) == ("gpu", halfstep.adapters()[0].name, "f16")
    assert a.nbytes / 8 < report.transferred_bytes < 1.5 * a.nbytes


def test_nothing_picks_a_gpu_unless_asked():
    report = halfstep.solve(A, B, report=True)[1]
    assert (report.device, report.adapter, report.transferred_bytes) == ("cpu", None, None)


def test_stacks_and_tiny_systems_keep_their_guarantees():
    stack = np.stack([A, 2 * A, np.ones_like(A)])
    with pytest.warns(halfstep.AccuracyWarning):
        x, reports = halfstep.solve(stack, B, device="gpu:0", errors="nan", report=True)
    np.testing.assert_allclose(x[0], 2 * x[1], rtol=1e-10)
    assert np.isnan(x[2]).all() and reports[0].transferred_bytes > 0
    assert list(halfstep.solve([[4, 1], [2, 3]], [6, 8], device="gpu")) == [1, 2]


def test_factors_from_a_gpu_serve_everything_and_are_pickled_for_the_cpu():
    factors = halfstep.factor(A, device="gpu")
    assert factors.report.transferred_bytes > 0
    np.testing.assert_allclose(factors.solve(B, "T"), np.linalg.solve(A.T, B), rtol=1e-9)
    assert factors.slogdet()[1] == pytest.approx(np.linalg.slogdet(A)[1])
    assert pickle.loads(pickle.dumps(factors)).report.device == "cpu"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda"}, 'device must be "cpu", "gpu" or "gpu:N"'),
        ({"device": 0}, "device must be"),
        ({"device": "gpu:99"}, "there is no gpu:99"),
        ({"device": "gpu", "precision": "i16"}, "the gpu device has no i16"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        halfstep.solve(A, B, **options)


def test_an_engine_fits_a_line():
    graph = Graph()
    w = graph.variable("w", 2)
    loss = graph.squared_loss(graph.input("x", (3, 2)) @ w, graph.input("y", 3))
    graph.program("fit", repeat(100, graph.minimize(loss, [w], Optimizer("sgd", lr=0.5))))
    with Engine(graph.compile(), "gpu") as engine:
        engine.run("fit", {"x": [[1, 0], [0, 1], [1, 1]], "y": [2, 3, 5]})
        np.testing.assert_allclose(engine["w"], [2, 3], rtol=1e-5)
        assert engine.usage.device == "gpu" and engine.usage.transferred_bytes > 0


def test_a_click_model_trains_and_predicts(tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_text("ad,click\n" + "".join(f"ad{row % 7},{int(row % 7 > 3)}\n" for row in range(700)))
    training = halfstep.train(rows, tmp_path / "model", arch="fm", epochs=3, batch=64, device="gpu")
    assert training.device == "gpu" and training.auc == 1
    scores, prediction = halfstep.predict(tmp_path / "model", rows, device="gpu", report=True)
    np.testing.assert_allclose(scores, halfstep.predict(tmp_path / "model", rows), atol=1e-5)
    assert prediction.transferred_bytes > 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Vulkan's driver can be taken away")
def test_without_a_driver_there_are_no_adapters_and_a_solve_says_why():
    code = """
import halfstep
print(halfstep.adapters())
try:
    halfstep.solve([[1]], [1], device="gpu")
except RuntimeError as error:
    print(error)
"""
    assert in_a_process(code, VK_DRIVER_FILES="none.json").startswith("[]\nno GPU driver")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_instead_of_hanging():
    code = """
import os, sys, warnings, numpy, halfstep
warnings.simplefilter("ignore", DeprecationWarning)
a = numpy.eye(100) + 0.001
factors = halfstep.factor(a, device="gpu")
if os.fork() == 0:
    try:
        halfstep.solve(a, a[0], device="gpu")
    except RuntimeError as error:
        print(error)
    print(round(factors.solve(a[0])[0]))
    sys.exit(0)
assert os.wait()[1] == 0
print(halfstep.solve(a, a[0], device="gpu", report=True)[1].device)
"""
    refusal, kept, parent = in_a_process(code).splitlines()
    assert "after a fork" in refusal and (kept, parent) == ("1", "gpu")
