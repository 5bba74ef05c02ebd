import copy
import io
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import halfstep
from halfstep.torch import EmbeddingBags

SHAPES = [(30, 5), (8, 16)]


def module(**options):
    torch.manual_seed(0)
    return EmbeddingBags(SHAPES, **options)


def batch(seed, bags=6):
    torch.manual_seed(seed)
    offsets = torch.cat([torch.zeros(1, dtype=torch.long), torch.randint(5, (2 * bags,)).cumsum(0)])
    return torch.randint(8, (int(offsets[-1]),)), offsets, torch.randn(bags, 21)


def train(bags, seed=1):
    indices, offsets, grad = batch(seed)
    bags(indices, offsets).backward(grad)
    return bags


def same(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.mark.parametrize(("mode", "weighted"), [("sum", False), ("sum", True), ("mean", False)])
@pytest.mark.parametrize(("rule", "peer"), [("sgd", torch.optim.SGD), ("adagrad", torch.optim.Adagrad)])
def test_it_trains_as_torchs_own_module_does(mode, weighted, rule, peer):
    ours = module(dtype=torch.float32, optimizer=rule, lr=0.1, eps=1e-10, mode=mode, padding_idx=2)
    options = {"freeze": False, "mode": mode, "padding_idx": 2}
    theirs = [torch.nn.EmbeddingBag.from_pretrained(w.clone(), **options) for w in ours.weights()]
    optimizer = peer([table.weight for table in theirs], lr=0.1)
    for seed in range(4):
        indices, offsets, grad = batch(seed)
        our_weights = torch.randn(len(indices), requires_grad=True)
        their_weights = our_weights.detach().requires_grad_()
        pieces = []
        for table, own in zip(theirs, (offsets[:7], offsets[6:]), strict=True):
            part = slice(own[0], own[-1])
            pieces.append(table(indices[part], own[:-1] - own[0], their_weights[part] if weighted else None))
        found, expected = ours(indices, offsets, our_weights if weighted else None), torch.cat(pieces, 1)
        assert_close(found, expected)
        optimizer.zero_grad()
        torch.autograd.backward([found, expected], [grad, grad])
        optimizer.step()
        assert_close(our_weights.grad, their_weights.grad)
    assert_close(ours.weights(), [table.weight.detach() for table in theirs])


def through_state_dict(bags, _path):
    buffer, fresh = (
        io.BytesIO(),
        EmbeddingBags(SHAPES, torch.bfloat16, optimizer="rowwise_adam", padding_idx=0),
    )
    torch.save(bags.state_dict(), buffer)
    fresh.load_state_dict(torch.load(io.BytesIO(buffer.getvalue())))
    return fresh


def through_file(bags, path):
    bags.save(path)
    return EmbeddingBags.load(path)


@pytest.mark.parametrize(
    "duplicate",
    [
        through_state_dict,
        through_file,
        lambda m, _: copy.deepcopy(m),
        lambda m, _: pickle.loads(pickle.dumps(m)),
    ],
)
def test_a_copy_goes_on_with_the_same_bits(duplicate, tmp_path):
    original = train(module(dtype=torch.bfloat16, optimizer="rowwise_adam", padding_idx=0))
    twin = duplicate(original, tmp_path / "tables.safetensors")
    assert not same(train(original, 2), twin)
    assert same(original, train(twin, 2))


def test_only_a_backward_pass_in_training_changes_the_tables():
    bags, (indices, offsets, grad) = module(), batch(0)
    assert not bags.eval()(indices, offsets).requires_grad
    bags(indices, offsets, torch.ones(len(indices), requires_grad=True)).backward(grad)
    with torch.no_grad():
        assert not bags.train()(indices, offsets).requires_grad
    with pytest.raises(ValueError, match="NaN"):
        bags(indices, offsets).backward(grad * torch.nan)
    with pytest.raises(IndexError, match="table 1 has 8 rows"):
        bags(indices + 8, offsets)
    assert same(bags.float().half().to("cpu"), module()) and not list(bags.parameters())
    bags.lr = 0.0
    assert_close(train(bags).weights(), module().weights(), atol=0, rtol=0)
    bags.lr = 0.1
    assert not torch.equal(train(bags).weights()[0], module().weights()[0])


@pytest.mark.parametrize("accumulation_steps", [2, 5])
def test_accumulated_passes_are_one_batch(accumulation_steps):
    in_pieces, at_once = module(accumulation_steps=accumulation_steps), module()
    indices, grad = torch.randint(8, (2, 10, 3)), torch.randn(10, 21)
    in_pieces(indices[:, :4]).backward(grad[:4])
    assert same(in_pieces, at_once)
    in_pieces(indices[:, 4:]).backward(grad[4:])
    assert in_pieces.steps == (accumulation_steps == 2)
    in_pieces.step()
    at_once(indices).backward(grad)
    assert same(in_pieces, at_once)


def test_the_forms_of_indices_agree():
    bags, indices = EmbeddingBags([(9, 4)], include_last_offset=False), torch.randint(9, (5, 3))
    expected = bags.weights()[0][indices].float().sum(1)
    assert_close(bags(indices), expected)
    assert_close(bags(indices.view(-1).int(), torch.arange(5) * 3), expected)
    assert_close(halfstep.embedding_bag(bags.weights()[0], indices.view(-1), lengths=[3] * 5), expected)


def test_the_default_dtype_and_a_broadcast_gradient_do_no_harm():
    bags, (indices, offsets, grad) = module(), batch(0)
    expected = module()
    expected(indices, offsets).backward(torch.ones_like(grad))
    torch.set_default_dtype(torch.float64)
    try:
        bags(indices, offsets).sum().backward()
    finally:
        torch.set_default_dtype(torch.float32)
    assert same(bags, expected)


THREADS = """
import os, torch, halfstep.torch

def trained(threads):
    torch.set_num_threads(threads)
    bags(indices).backward(grad)
    return bags.weights()[0].numpy().tobytes()

def in_child(threads):
    read, write = os.pipe()
    if os.fork() == 0:
        os.write(write, str(hash(trained(threads))).encode())
        os._exit(0)
    os.close(write)
    return int(os.read(read, 100))

bags = halfstep.torch.EmbeddingBags([(80_000, 64)])
indices, grad = torch.randint(80_000, (2000, 10)), torch.randn(2000, 64)
trained(3)
assert in_child(1) == in_child(3) == hash(trained(3))
names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
assert not any("halfstep" in name for name in names), names
"""


@pytest.mark.skipif(
    not (os.path.isdir("/proc") and torch.backends.openmp.is_available()), reason="needs OpenMP"
)
def test_it_works_on_torchs_threads_and_after_a_fork():
    subprocess.run([sys.executable, "-W", "ignore", "-c", THREADS], check=True, timeout=120)


def test_the_example_learns_as_well_as_torch():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/swap_embedding_bag.py"))
    theirs, ours = example["train"](False), example["train"](True)
    assert ours < theirs + 0.02 < 0.6
