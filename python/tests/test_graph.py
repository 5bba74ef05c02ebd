import gc
import os
import runpy
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch

import halfstep
from halfstep.graph import Engine, Executable, Graph, Optimizer, Uniform, repeat

rng = np.random.default_rng(0)


def test_operators_agree_with_numpy():
    def formula(x, y):
        return (abs(2 - x[1, :, 1:]) * (x > 0.1).sum(0)[:, :3] / np.float64(3)).T @ -y.reshape(
            -1, 1
        ) + x.max()

    graph, x, y = Graph(), rng.normal(size=(2, 5, 4)), rng.normal(size=5)
    graph.program("p", graph.read("z", formula(graph.input("x", x.shape, "f64"), graph.constant(y))))
    found = Engine(graph.compile()).run("p", {"x": np.asfortranarray(x)})["z"]
    np.testing.assert_allclose(found, formula(x, y), rtol=1e-13)


def test_a_saved_classifier_trains_as_in_torch(tmp_path):
    graph, x, classes = Graph(), rng.normal(size=(3, 20, 6)).astype("f"), rng.integers(4, size=(3, 20))
    w, v = (
        graph.variable("w", (6, 9), init=Uniform(0.5, 1)),
        graph.variable("v", (9, 4), init=Uniform(0.5, 2)),
    )
    loss = graph.cross_entropy(
        (graph.input("x", (20, 6)) @ w).tanh() @ v, graph.input("classes", 20, np.int64)
    )
    graph.program(
        "train", repeat(3, graph.minimize(loss, [w, v], Optimizer("adam", 0.1)) & graph.read("loss", loss))
    )
    graph.compile().save(tmp_path / "exe")

    with Engine(Executable.load(tmp_path / "exe")) as engine:
        theirs = [torch.tensor(engine[name], requires_grad=True) for name in "wv"]
        optimizer = torch.optim.Adam(theirs, lr=0.1)
        for step, found in enumerate(engine.run("train", {"x": x, "classes": classes})["loss"]):
            logits = (torch.tensor(x[step]) @ theirs[0]).tanh() @ theirs[1]
            expected = torch.nn.functional.cross_entropy(logits, torch.tensor(classes[step]))
            optimizer.zero_grad()
            expected.backward()
            optimizer.step()
            assert found == pytest.approx(expected.item(), rel=1e-5)
        np.testing.assert_allclose(engine["w"], theirs[0].detach().numpy(), atol=1e-4)
    with pytest.raises(ValueError, match="closed"):
        engine["w"]


def test_replicas_slices_and_refusals():
    graph = Graph()
    rows = graph.variable("rows", (3, 2), "bf16", init=1)
    graph.program(
        "p", graph.write("row", rows[1]), graph.read("total", rows.astype("f32").sum().all_reduce())
    )
    graph.per_replica("row")
    engine = Engine(graph.compile(), "model", replicas=2)
    assert engine.run("p", {"row": [[1, 2], [3, 4]]})["total"] == 18
    assert engine.get("rows", each=True)[:, 1].tolist() == [[1, 2], [3, 4]]
    for call, message in [
        (lambda: engine.run("q"), "there are: p"),
        (lambda: engine.run("p", {"row": np.ones((2, 2))}), "bfloat16"),
        (lambda: engine.run("p", {"row": [1, 2]}), "needs 4 values"),
        (lambda: engine.run("p", outputs=["sum"]), "no output 'sum'"),
        (lambda: engine.__setitem__("rows", [[1, 2, 3]] * 2), r"\(3, 2\)"),
        (lambda: rows @ rows, r"matmul of bf16\[3, 2\]"),
        (lambda: rows[::2], "step of 1"),
        (lambda: np.ones(2) * rows, "Graph.constant"),
        (lambda: graph.input("x", (2, -1)), "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_lent_matrix_lives_as_long_as_its_factors():
    graph, b = Graph(), rng.normal(size=50)
    factors = graph.factors("f", 50)
    graph.program("factor", graph.factor(factors, graph.input("a", (50, 50), "f64")))
    graph.program("solve", graph.read("x", graph.solve(factors, graph.input("b", 50, "f64"))))
    engine, a = Engine(graph.compile()), np.asfortranarray(rng.normal(size=(50, 50)))
    expected, alive = halfstep.solve(a, b), weakref.ref(a)
    engine.lend("a", a)
    engine.run("factor")
    del a
    for _ in range(3):
        engine.lend("a", np.zeros((50, 50)))
    gc.collect()
    np.testing.assert_allclose(engine.run("solve", {"b": b})["x"], expected)
    assert alive() is not None and engine.report("f").verified
    with pytest.raises(np.linalg.LinAlgError):
        engine.run("factor")
    engine.lend("a", np.eye(50))
    assert alive() is None


def test_every_run_warns_for_any_step_on_any_replica():
    graph = Graph()
    factors = graph.factors("f", 2)
    factor = graph.factor(factors, graph.input("a", (2, 2), "f64"))
    graph.program("p", repeat(2, factor, graph.read("x", graph.solve(factors, graph.constant([1.0, 1.0])))))
    graph.per_replica("a")
    engine = Engine(graph.compile(), "model", replicas=2)
    matrices = np.tile(np.eye(2), (2, 2, 1, 1))
    engine.run("p", {"a": matrices})
    matrices[1, 0] = [[1, 1], [1, 1 + 1e-14]]
    for _ in range(2):
        with pytest.warns(halfstep.AccuracyWarning, match="on replica 1, the matrix is ill-conditioned"):
            engine.run("p", {"a": matrices})


def test_a_gradient_of_nan_ends_a_repeat_with_the_earlier_steps_standing():
    graph = Graph()
    w = graph.variable("w", 2)
    graph.program("p", repeat(3, graph.minimize(w @ graph.input("x", 2), [w], Optimizer("sgd", lr=0.5))))
    engine = Engine(graph.compile())
    with pytest.raises(ValueError, match='"w" cannot take a step'):
        engine.run("p", {"x": [[2, 4], [1, np.nan], [2, 4]]})
    assert engine["w"].tolist() == [-1, -2]


def test_the_axis_of_the_replicas_comes_before_that_of_the_steps():
    graph = Graph()
    graph.program("p", repeat(3, graph.read("x", graph.input("x", 4))))
    graph.per_replica("x")
    engine = Engine(graph.compile(), "model", replicas=2)
    x = np.arange(24, dtype="f").reshape(2, 3, 4)
    np.testing.assert_array_equal(engine.run("p", {"x": x})["x"], x)
    np.testing.assert_array_equal(engine.run("p", {"x": x[:, 0]})["x"][:, 2], x[:, 0])
    with pytest.raises(ValueError, match="2 replicas first"):
        engine.run("p", {"x": x.swapaxes(0, 1)})


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("i32", 2**31),
        ("i32", -(2**40)),
        ("i32", 0.5),
        ("i32", np.nan),
        ("i64", 2**63),
        ("i64", 2.0**63),
        ("i64", 2**70),
        ("f16", 70_000),
        ("bf16", 1e39),
        ("f32", -1e39),
        ("f32", 10**39),
        ("f64", 10**400),
    ],
)
def test_a_value_that_does_not_fit_its_type_is_refused_on_every_way_in(dtype, value):
    graph = Graph()
    v = graph.variable("v", 1, dtype)
    graph.program("p", graph.write("x", v))
    engine = Engine(graph.compile())
    for call in [
        lambda: graph.variable("w", 1, dtype, init=value),
        lambda: graph.variable("w", 1, dtype, init=[value]),
        lambda: graph.constant(np.array([value]), dtype),
        lambda: graph.assign(v, value),
        lambda: engine.__setitem__("v", [value]),
        lambda: engine.run("p", {"x": [value]}),
        lambda: engine.run("p", {"x": [np.array(value)]}),
        lambda: engine.lend("x", [value]),
    ]:
        with pytest.raises(ValueError):
            call()
    assert engine["v"] == 0


def test_values_that_fit_are_kept():
    graph = Graph()
    graph.variable("large", 2, "i64", init=2**63 - 1)
    graph.variable("whole", 2, "i32", init=[-(2.0**31), 7.0])
    graph.variable("masked", 3, "f16", init=[-np.inf, np.nan, 0.1])
    engine = Engine(graph.compile())
    assert engine["large"].tolist() == [2**63 - 1] * 2
    assert engine["whole"].tolist() == [-(2**31), 7]
    np.testing.assert_array_equal(engine["masked"], np.float16([-np.inf, np.nan, 0.1]))


def test_a_step_can_be_joined_from_very_many_and_its_parts_stay_usable():
    graph = Graph()
    x = graph.constant(1.0)
    first = step = graph.read("0", x)
    for number in range(1, 100_000):
        step = step & graph.read(str(number), x)
    graph.program("all", step)
    del step
    graph.program("first", first)
    engine = Engine(graph.compile())
    assert sum(engine.run("all").values()) == 100_000
    assert engine.run("first") == {"0": 1}


def test_the_command_reports_a_replica_whose_thread_cannot_start(tmp_path):
    graph = Graph()
    graph.program("p", graph.read("count", graph.replicas()))
    graph.compile().save(tmp_path / "exe")
    flags = ["--program", "p", "--device", "model", "--replicas", "3", "--threads", "1"]
    command = [sys.executable, "-m", "halfstep", "run", tmp_path / "exe", *flags]
    # No system grants a stack of this size.
    environment = os.environ | {"RUST_MIN_STACK": str(2**60)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("error: cannot start 3 threads")


def test_ctrl_c_ends_a_run():
    graph = Graph()
    count = graph.variable("count", (), "f64")
    graph.program("forever", repeat(2**62, graph.assign(count, count + 1)))
    engine = Engine(graph.compile())
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        engine.run("forever")
    assert engine["count"] > 0


def test_ctrl_c_ends_tuning():
    graph = Graph()
    # Far more work than the test could wait for.
    for number in range(100_000):
        graph.factors(str(number), 100)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        graph.compile(tune=True)


def test_the_example_fits_a_head_on_its_embeddings():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/embeddings_then_ridge.py"))
    before, after = example["main"]()
    assert after < 0.1 < 0.5 < before
