"""The runtime: a training step against PyTorch eager, its cost in a solve, and loading against tuning.

Needs: pip install . torch && cargo build --release
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from halfstep.graph import Engine, Executable, Graph, Optimizer

BATCH, WIDTH, LAYERS = 512, 256, 3
COMMAND = Path(__file__).parents[1] / "target/release/halfstep"
DIRECT = """import json, sys, halfstep
report = halfstep.solve(*map(halfstep.read_matrix, sys.argv[1:]), report=True)[1]
print(json.dumps({"seconds": report.seconds}))"""
rng = np.random.default_rng(0)


def seconds(call: Callable[[], object], times: int = 1) -> float:
    """The median. The pause lets the other side's threads stop spinning."""
    time.sleep(0.3)
    ends = [time.perf_counter()]
    for _ in range(times):
        call()
        ends.append(time.perf_counter())
    return float(np.median(np.diff(ends)))


def network() -> torch.nn.Sequential:
    layers = [part for _ in range(LAYERS) for part in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers[:-1])


def as_graph(model: torch.nn.Sequential, rule: str) -> Graph:
    graph, variables = Graph(), []
    h = graph.input("x", (BATCH, WIDTH))
    for index, layer in enumerate(model[::2]):
        w = graph.variable(f"w{index}", (WIDTH, WIDTH), init=layer.weight.detach().numpy().T)
        bias = graph.variable(f"bias{index}", WIDTH, init=layer.bias.detach().numpy())
        h, variables = (h.relu() if index else h) @ w + bias, [*variables, w, bias]
    loss = graph.squared_loss(h, graph.input("y", (BATCH, WIDTH)))
    graph.program("train", graph.minimize(loss, variables, Optimizer(rule, 1e-3)) & graph.read("loss", loss))
    return graph


def training(rule: str, threads: int) -> None:
    torch.set_num_threads(threads)
    model, (x, y) = network(), torch.randn(2, BATCH, WIDTH)
    optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[rule](model.parameters(), lr=1e-3)
    ours = partial(
        Engine(as_graph(model, rule).compile(), threads=threads).run,
        "train",
        {"x": x.numpy(), "y": y.numpy()},
    )

    def theirs() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    np.testing.assert_allclose([ours()["loss"] for _ in range(10)], [theirs() for _ in range(10)], rtol=1e-3)
    times = np.array([[seconds(side, 60) for side in (ours, theirs)] for _ in range(5)])
    ratios = times[:, 1] / times[:, 0]
    spread = f"{np.median(ratios):.2f}x PyTorch ({ratios.min():.2f} to {ratios.max():.2f})"
    print(f"MLP step, {rule}, {threads} threads: {np.median(times[:, 0]) * 1e3:.2f} ms, {spread}", flush=True)


def solving(folder: Path, n: int = 4096) -> None:
    a, b = rng.random((n, n)) - 0.5 + np.sqrt(n) / 3 * np.eye(n), rng.normal(size=n)
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", b)
    files = [folder / "a.npy", folder / "b.npy"]
    # Both in a new process, where memory is touched and kernels are generated for the first time.
    sides = [[COMMAND, "solve", *files, "--json"], [sys.executable, "-c", DIRECT, *files]]
    times = np.array(
        [[json.loads(subprocess.check_output(side))["seconds"] for side in sides] for _ in range(25)]
    )
    print(
        f"the command takes {np.median(times[:, 0] / times[:, 1]):.3f} of the direct call's time at n = {n}"
    )


def loading(folder: Path) -> None:
    graph = as_graph(network(), "adam")
    tuning = seconds(lambda: graph.compile(tune=True).save(folder / "exe"))
    load = seconds(lambda: Executable.load(folder / "exe"), 9)
    print(f"loading takes {load * 1e3:.2f} ms, and a tuned compile {tuning * 1e3:.0f} ms")


if __name__ == "__main__":
    for rule in ("sgd", "adam"):
        for threads in (1, 2):
            training(rule, threads)
    with tempfile.TemporaryDirectory() as name:
        solving(Path(name))
        loading(Path(name))
