import gc
import os
import runpy
import signal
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


def test_ctrl_c_ends_a_run():
    graph = Graph()
    count = graph.variable("count", (), "f64")
    graph.program("forever", repeat(2**62, graph.assign(count, count + 1)))
    engine = Engine(graph.compile())
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        engine.run("forever")
    assert engine["count"] > 0


def test_the_example_fits_a_head_on_its_embeddings():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/embeddings_then_ridge.py"))
    before, after = example["main"]()
    assert after < 0.1 < 0.5 < before
