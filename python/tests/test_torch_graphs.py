"""The tables under `torch.jit.trace`, `torch.export` and `torch.compile`."""

import copy
import io
import shutil
import sys

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import halfstep
from halfstep.torch import Embedding, EmbeddingBags, TableOptimizer

# torch warns of its own deprecated parts, tracing among them.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

NEEDS_COMPILER = pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        options = {"dtype": torch.float32, "optimizer": "sgd", "lr": 0.1}
        self.bags = EmbeddingBags([(9, 4), (9, 2)], padding_idx=1, feature_tables=[1, 0, 1], **options)
        self.flat = EmbeddingBags([(9, 8)], mode="mean", include_last_offset=False, **options)
        self.words = Embedding(9, 8, padding_idx=0, **options)
        self.attention = nn.Parameter(torch.randn(9))

    def forward(self, ids):
        weighted = self.bags(ids, per_sample_weights=self.attention[ids])
        flat = self.flat(ids[0].reshape(-1), torch.arange(ids.shape[1]) * ids.shape[2])
        # Two calls that a compiler could take for one.
        words = self.words(ids[0]) + self.words(ids[0])
        return (weighted + flat + words.sum(1)).tanh()


def ids(batch, length=2):
    return torch.randint(9, (3, batch, length), generator=torch.Generator().manual_seed(batch))


def reloaded(save, load, program):
    file = io.BytesIO()
    save(program, file)
    return load(io.BytesIO(file.getvalue()))


def train(model, run, batches):
    dense = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        dense.zero_grad()
        run(ids(batch)).sum().backward()
        dense.step()
    return model.state_dict()


def test_a_trace_takes_other_input_and_other_sizes():
    model = Model().eval()
    traced = reloaded(torch.jit.save, torch.jit.load, torch.jit.trace(model, ids(4)))
    assert_close(traced(ids(7, 5)), model(ids(7, 5)))


def test_a_graph_of_make_fx_takes_other_input():
    model = Model().eval()
    assert_close(make_fx(model)(ids(4))(8 - ids(4)), model(8 - ids(4)))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_the_array_function_refuses_a_trace():
    with pytest.raises(RuntimeError, match="as a constant"):
        torch.jit.trace(lambda w: halfstep.embedding_bag(w, [0], lengths=[1]), torch.ones(2, 2))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_an_export_takes_other_input_and_other_sizes(strict, training):
    model = Model().train(training)
    sizes = ({1: torch.export.Dim("batch", max=1000)},)
    program = torch.export.export(model, (ids(4),), dynamic_shapes=sizes, strict=strict)
    program = reloaded(torch.export.save, torch.export.load, program)
    assert_close(program.module()(ids(7)), model(ids(7)))


@pytest.mark.parametrize("backend", ["eager", "aot_eager", pytest.param("inductor", marks=NEEDS_COMPILER)])
def test_a_compiled_model_trains_as_an_eager_one(backend, monkeypatch):
    # conda's torch keeps its headers here, where Inductor looks only in an activated environment.
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", f"{sys.prefix}/include")
    torch.compiler.reset()
    model = Model()
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    torch.autograd.grad(compiled(ids(4)).sum(), model.attention)
    twin = Model()
    assert_close(train(model, compiled, [4, 4, 6, 7]), train(twin, twin, [4, 4, 6, 7]))
    with pytest.raises(IndexError, match="9 rows"):
        model.words.compile(fullgraph=True, backend=backend)
        model.words(torch.tensor([9]))


def test_a_traced_model_trains_its_module():
    model = Model()
    twin = copy.deepcopy(model)
    train(model, torch.jit.trace(model, ids(4)), [4, 6])
    train(twin, twin, [4, 6])
    assert_close(model(ids(5)), twin(ids(5)))


def test_a_whole_step_may_be_compiled():
    def step(model, optimizer, batch):
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()

    torch.compiler.reset()
    models = [Model(), Model()]
    for model, run in zip(models, (step, torch.compile(step, backend="aot_eager")), strict=True):
        optimizer = TableOptimizer(model)
        for _ in range(3):
            run(model, optimizer, ids(4))
    assert models[1].words.steps == 3
    assert_close(models[0].state_dict(), models[1].state_dict())
