"""The tables under `DistributedDataParallel`. Each rank runs this file as a program."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

from halfstep.torch import EmbeddingBags, TableOptimizer

RANKS = 3


def pair(rank):
    """Our model and torch's. Their weights differ from rank to rank, until the wrapper makes them equal."""
    torch.manual_seed(rank)
    theirs = nn.Sequential(nn.EmbeddingBag(20, 4, mode="mean"), nn.Linear(4, 1))
    table = EmbeddingBags.from_pretrained(
        theirs[0].weight, freeze=False, mode="mean", optimizer="sgd", lr=0.1
    )
    return nn.Sequential(table, copy.deepcopy(theirs[1])), theirs


def loss(model, rank, step):
    ids = torch.randint(20, (rank + 1, 3), generator=torch.Generator().manual_seed(10 * step + rank))
    return model(ids).square().mean()


def train(wrapper, rank):
    optimizer = torch.optim.SGD(wrapper.parameters(), lr=0.1)
    for step in range(3):
        optimizer.zero_grad()
        loss(wrapper, rank, step).backward()
        optimizer.step()


def assert_equal_on_all_ranks(tensor):
    first = tensor.clone()
    torch.distributed.broadcast(first, 0)
    assert torch.equal(tensor, first)


def check_training(rank, wrap):
    ours, theirs = pair(rank)
    wrapper = wrap(ours)
    train(wrapper, rank)
    train(DistributedDataParallel(theirs), rank)
    (tables,) = (module for module in wrapper.modules() if isinstance(module, EmbeddingBags))
    assert_close(tables.weights()[0], theirs[0].weight)
    assert_equal_on_all_ranks(tables.weights()[0])


def check_tables_alone(rank):
    torch.manual_seed(rank)
    tables = EmbeddingBags([(20, 4)])
    wrapper = DistributedDataParallel(tables)
    train(wrapper, rank)
    assert tables.steps == 3
    for tensor in tables.state_dict().values():
        assert_equal_on_all_ranks(tensor)
    # No broadcast undoes this.
    tables.weights()[0].fill_(rank)
    assert wrapper(torch.tensor([[0]]))[0, 0] == rank


def check_scaled_accumulation(rank):
    ours, theirs = pair(rank)
    for model, optimizer in (
        (ours, TableOptimizer(ours)),
        (theirs, torch.optim.SGD(theirs[0].parameters(), lr=0.1)),
    ):
        wrapper = DistributedDataParallel(model, gradient_as_bucket_view=True)
        scaler = torch.amp.GradScaler("cpu")
        for step in range(3):
            optimizer.zero_grad()
            with wrapper.no_sync():
                scaler.scale(loss(wrapper, rank, step + 5)).backward()
            overflow = 1e38 if (rank, step) == (1, 1) else 1
            scaler.scale(overflow * loss(wrapper, rank, step)).backward()
            scaler.step(optimizer)
            scaler.update()
    assert ours[0].steps == 2
    assert_close(ours[0].weights()[0], theirs[0].weight)


def check_tables_that_stay_apart(rank):
    resting, _ = pair(rank)
    resting[0].eval()
    train(DistributedDataParallel(resting), rank)
    assert resting[0].steps == 0

    local, _ = pair(rank)
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(local, ["0.tables.0.weight"])
    local[0].weights()[0].fill_(rank)
    local[0].lr = 0.0
    train(DistributedDataParallel(local), rank)
    assert (local[0].weights()[0] == rank).all()


def run_rank(rank, meeting):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", init_method=f"file://{meeting}", rank=rank, world_size=RANKS)
    check_training(rank, DistributedDataParallel)
    check_training(rank, lambda model: DistributedDataParallel(model, find_unused_parameters=True))
    check_training(rank, lambda model: DistributedDataParallel(model, static_graph=True))
    check_training(rank, lambda model: copy.deepcopy(DistributedDataParallel(model)))
    check_training(rank, lambda model: torch.compile(DistributedDataParallel(model), backend="aot_eager"))
    check_tables_alone(rank)
    check_scaled_accumulation(rank)
    check_tables_that_stay_apart(rank)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


@pytest.mark.skipif(
    sys.platform != "linux" or not torch.distributed.is_available(), reason="needs Gloo on Linux"
)
def test_ranks_train_as_with_torchs_own_module(tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    commands = [[sys.executable, __file__, str(rank), str(tmp_path / "meeting")] for rank in range(RANKS)]
    ranks = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0] * RANKS
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
