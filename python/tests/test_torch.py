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
from halfstep.torch import Embedding, EmbeddingBags, dense_parameters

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
    assert same(bags.float().half().to("cpu"), module()) and not list(dense_parameters(bags))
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


@pytest.mark.parametrize("duplicates", ["sum", "sequential"])
@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_features_that_share_a_table_are_one_batch_of_it(mode, duplicates):
    options = {"dtype": torch.float32, "mode": mode, "duplicates": duplicates, "padding_idx": 1}
    shared = module(feature_tables=[0, 1, 0], accumulation_steps=2, **options)
    apart = [EmbeddingBags.from_pretrained(weight, freeze=False, **options) for weight in shared.weights()]
    indices = torch.randint(8, (3, 10, 4))
    grad = torch.randn(10, 26)
    first = apart[0](torch.cat([indices[0], indices[2]]))
    expected = torch.cat([first[:10], apart[1](indices[1]), first[10:]], 1)
    assert torch.equal(shared(indices), expected)

    expected.backward(grad)
    shared(indices[:, :3]).backward(grad[:3])
    shared(indices[:, 3:]).backward(grad[3:])
    assert_close(shared.weights(), [own.weights()[0] for own in apart], atol=0, rtol=0)
    with pytest.raises(IndexError, match="table 0 has 30 rows"):
        shared(torch.tensor([0, 0, 30]).view(3, 1, 1))


@pytest.mark.parametrize("feature_tables", [[], [0], [0, 1, 2], [0, 1, -1]])
def test_features_must_name_the_tables(feature_tables):
    with pytest.raises(ValueError, match="feature_tables"):
        module(feature_tables=feature_tables)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sample_weights_may_have_16_bits(dtype):
    indices, offsets, grad = batch(0)
    narrow = torch.randn(len(indices), dtype=dtype, requires_grad=True)
    wide = narrow.detach().float().requires_grad_()
    modules = [module(), module()]
    for bags, weights in zip(modules, (narrow, wide), strict=True):
        bags(indices, offsets, weights).backward(grad)
    assert same(*modules)
    assert torch.equal(narrow.grad, wide.grad.to(dtype))
    table = modules[0].weights()[0]
    pooled = [halfstep.embedding_bag(table, indices, offsets, weights=weights) for weights in (narrow, wide)]
    assert torch.equal(*pooled)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 3, 4)])
def test_embedding_trains_as_torchs_does(shape):
    weight = torch.randn(4, 3)
    theirs = torch.nn.Embedding.from_pretrained(weight.clone(), freeze=False, padding_idx=-1)
    ours = Embedding.from_pretrained(weight, freeze=False, padding_idx=-1, optimizer="sgd", lr=0.1)
    indices = torch.randint(4, shape)
    assert_close(ours(indices), theirs(indices))
    for table in (ours, theirs):
        table(indices).square().sum().backward()
    torch.optim.SGD(theirs.parameters(), lr=0.1).step()
    assert_close(ours.weight, theirs.weight)
    assert (ours.num_embeddings, ours.embedding_dim, ours.padding_idx) == (4, 3, 3)


def test_an_embeddings_weight_is_used_as_torchs_is():
    table = Embedding(4, 3)
    indices = torch.tensor([1])
    table.weight.requires_grad = False
    assert not table(indices).requires_grad
    table.weight.requires_grad_()
    assert table(indices).requires_grad
    table.weight.data = torch.ones(4, 3)
    assert table(indices).sum() == 3
    torch.nn.init.constant_(table.weight, 2)
    assert table(indices).sum() == 6
    assert type(pickle.loads(pickle.dumps(table.weight))) is torch.Tensor
    with pytest.raises(ValueError, match="cannot be tied to Linear.weight"):
        torch.nn.Linear(3, 4).weight = table.weight


def test_pretrained_tables_are_frozen_copies_in_their_own_dtype():
    weights = [torch.randn(shape, dtype=torch.bfloat16) for shape in SHAPES]
    bags = EmbeddingBags.from_pretrained(weights)
    assert_close(bags.weights(), weights, atol=0, rtol=0)
    assert bags.weights()[0].data_ptr() != weights[0].data_ptr()
    assert not bags(*batch(0)[:2]).requires_grad
    assert Embedding.from_pretrained(weights[0].double().numpy()).weight.dtype == torch.float32


def test_a_value_too_large_for_the_table_is_refused():
    wide = module(dtype=torch.float32)
    wide.weights()[1][3, 2] = -70_000
    narrow = train(module())
    with pytest.raises(ValueError, match=r"tables.1.weight\[3, 2\] is -70000"):
        narrow.load_state_dict(wide.state_dict())
    assert same(narrow, train(module()))
    with pytest.raises(ValueError, match="holds at most 65504"):
        EmbeddingBags.from_pretrained(wide.weights(), dtype=torch.float16)


def test_a_file_keeps_how_bags_are_formed(tmp_path):
    settings = {
        "mode": "mean",
        "include_last_offset": False,
        "accumulation_steps": 3,
        "feature_tables": (1, 0, 1),
    }
    loaded = through_file(module(**settings), tmp_path / "tables")
    assert {name: getattr(loaded, name) for name in settings} == settings
    assert EmbeddingBags.load(tmp_path / "tables", mode="sum").mode == "sum"
    with pytest.raises(TypeError, match="the file decides the dtype"):
        EmbeddingBags.load(tmp_path / "tables", dtype=torch.bfloat16)
    with pytest.raises(TypeError, match="no bags"):
        Embedding(3, 2, mode="mean")
    table = Embedding(3, 2, padding_idx=1)
    table.save(tmp_path / "table")
    assert_close(Embedding.load(tmp_path / "table")(torch.arange(3)), table(torch.arange(3)))


def test_a_file_of_version_2_opens():
    bags = EmbeddingBags.load(Path(__file__).parents[2] / "crates/halfstep/tests/version-2/tables")
    assert bags(torch.tensor([0, 1, 1]), torch.tensor([0, 2])).tolist() == [[2, 3, 3, 4]]


def test_what_version_1_stored_opens():
    stored = torch.load(Path(__file__).with_name("torch-version-1.pt"), weights_only=False)
    fresh = torch.nn.Sequential(EmbeddingBags([(10, 4)], torch.float32, lr=0.1), torch.nn.Linear(4, 1))
    fresh.load_state_dict(stored["state_dict"])
    assert fresh.state_dict().keys() == stored["state_dict"].keys()
    for model in (stored["model"], fresh):
        optimizer = torch.optim.Adam(dense_parameters(model))
        optimizer.load_state_dict(copy.deepcopy(stored["optimizer"]))
        optimizer.zero_grad()
        model(stored["indices"]).sum().backward()
        optimizer.step()
        assert_close(model(stored["indices"]), stored["after_a_step"])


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


# PyPI's torch runs on GCC's OpenMP runtime, which hangs after a fork. This gives any torch that runtime.
FIRST_CALL_IN_CHILD = """
import ctypes, os, signal, sys, numpy, torch

if sys.argv[1] == "parent":
    import halfstep
torch._C.__file__ = sys.argv[2]
ctypes.CDLL(sys.argv[2]).GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
table = torch.from_numpy(numpy.full((80_000, 64), 2, "float32"))
if os.fork() == 0:
    import halfstep
    signal.alarm(30)
    pooled = halfstep.embedding_bag(table, numpy.arange(80_000), lengths=[40] * 2000, threads=2)
    os._exit(int((pooled.numpy() != 80).any()))
sys.exit(os.wait()[1] != 0)
"""

# By its path, since conda has LLVM's runtime under the same name.
GNU_OPENMP = next(Path("/usr/lib").glob("*/libgomp.so.1"), None)


@pytest.mark.skipif(GNU_OPENMP is None, reason="needs the system's libgomp")
@pytest.mark.parametrize("importer", ["parent", "child"])
def test_the_first_call_may_come_in_a_forked_worker(importer):
    command = [sys.executable, "-W", "ignore", "-c", FIRST_CALL_IN_CHILD, importer, GNU_OPENMP]
    subprocess.run(command, check=True, timeout=120)


def test_the_example_learns_as_well_as_torch():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/swap_embedding_bag.py"))
    theirs, ours = example["train"](False), example["train"](True)
    assert ours < theirs + 0.02 < 0.6
