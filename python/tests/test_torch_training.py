"""When the tables are updated and when not: freezing, waiting gradients, and `TableOptimizer`."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import halfstep
from halfstep.torch import EmbeddingBags, TableOptimizer, dense_parameters

IDS = torch.tensor([[1, 2], [2, 7]])


def pair(**options):
    """Our model and torch's, with the same weights."""
    torch.manual_seed(0)
    theirs = nn.Sequential(nn.EmbeddingBag(20, 4, mode="sum"), nn.Linear(4, 1))
    table = EmbeddingBags.from_pretrained(theirs[0].weight, freeze=False, optimizer="sgd", lr=0.1, **options)
    return nn.Sequential(table, copy.deepcopy(theirs[1])), theirs


def assert_same(ours, theirs):
    assert_close(ours[0].weights()[0], theirs[0].weight)
    assert_close(ours[1].weight, theirs[1].weight)


def plain_loss(model, ids=IDS):
    return model(ids).square().mean()


def checkpointed_loss(use_reentrant):
    def piece(model, ids):
        scale = torch.ones((), requires_grad=True)
        return checkpoint(lambda s: (s * model(ids)).tanh(), scale, use_reentrant=use_reentrant).sum()

    return lambda model: piece(model, IDS) * piece(model, IDS + 1)


@pytest.mark.parametrize("loss", [plain_loss, checkpointed_loss(False), checkpointed_loss(True)])
@pytest.mark.parametrize("unscales", [False, True])
def test_schedulers_and_scalers_reach_the_tables(loss, unscales):
    ours, theirs = pair()
    # The dense optimizer has the anchor too, as it will in most programs.
    of_ours = [torch.optim.SGD(ours.parameters(), lr=0.1), TableOptimizer(ours)]
    of_theirs = [torch.optim.SGD(layer.parameters(), lr=0.1) for layer in reversed(theirs)]
    for model, optimizers in ((ours, of_ours), (theirs, of_theirs)):
        schedulers = [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5) for optimizer in optimizers]
        scaler = torch.amp.GradScaler("cpu", growth_interval=2)
        for factor in (1, 1e38, 1, 1, 1):
            model.zero_grad()
            scaler.scale(factor * loss(model)).backward()
            for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
                if unscales:
                    scaler.unscale_(optimizer)
                scaler.step(optimizer)
                scheduler.step()
            scaler.update()
    assert ours[0].steps == 4
    assert_same(ours, theirs)


@pytest.mark.parametrize("kind", [{}, {"foreach": True}, {"fused": True}])
def test_a_dense_optimizer_may_step_and_zero_first(kind):
    ours, theirs = pair()
    of_ours = [torch.optim.SGD(ours.parameters(), lr=0.1, **kind), TableOptimizer(ours)]
    for model, optimizers in ((ours, of_ours), (theirs, [torch.optim.SGD(theirs.parameters(), lr=0.1)])):
        for _ in range(3):
            plain_loss(model).backward()
            plain_loss(model, IDS + 1).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
    assert_same(ours, theirs)


def test_passes_accumulate_over_the_steps_of_a_dense_optimizer():
    ours, _ = pair(accumulation_steps=3)
    optimizer = torch.optim.Adam(ours.parameters())
    for _ in range(6):
        optimizer.zero_grad()
        plain_loss(ours).backward()
        optimizer.step()
    assert ours[0].steps == 2


DROPS = [
    lambda model: model.zero_grad(),
    lambda model: model.zero_grad(set_to_none=False),
    lambda model: torch.optim.SGD(model.parameters()).zero_grad(),
    lambda model: model.load_state_dict(model.state_dict()),
]


@pytest.mark.parametrize("drop", DROPS)
@pytest.mark.parametrize("has_optimizer", [False, True])
def test_waiting_gradients_can_be_dropped(drop, has_optimizer):
    ours, theirs = pair(accumulation_steps=2)
    step = TableOptimizer(ours).step if has_optimizer else ours[0].step
    plain_loss(ours, IDS + 5).backward()
    drop(ours)
    step()
    assert_same(ours, theirs)

    plain_loss(ours, IDS + 5).backward()
    drop(ours)
    plain_loss(ours).backward()
    nn.utils.clip_grad_norm_(ours.parameters(), 1e9)
    step()
    plain_loss(theirs).backward()
    torch.optim.SGD(theirs[0].parameters(), lr=0.1).step()
    assert_same(ours, theirs)


def test_tables_that_never_get_their_update_say_so():
    ours, _ = pair(accumulation_steps=2)
    with pytest.warns(UserWarning, match="keeps dropping"):
        for _ in range(5):
            ours.zero_grad()
            plain_loss(ours).backward()


def test_settings_change_on_the_module_or_in_its_group():
    ours, _ = pair()
    optimizer = TableOptimizer(ours)
    ours[0].lr = 0.3
    optimizer.step()
    assert optimizer.param_groups[0]["lr"] == 0.3
    torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=1.0, total_steps=10, div_factor=4)

    resumed, _ = pair()
    resumed_optimizer = TableOptimizer(resumed)
    resumed_optimizer.load_state_dict(optimizer.state_dict())
    for model, own in [(resumed, resumed_optimizer), copy.deepcopy((ours, optimizer))]:
        plain_loss(model).backward()
        assert model[0].steps == 0
        own.step()
        assert (model[0].steps, model[0].lr) == (1, 0.25)


def test_the_optimizer_refuses_what_it_cannot_do():
    ours, theirs = pair()
    with pytest.raises(TypeError, match="takes a module"):
        TableOptimizer(ours.parameters())
    with pytest.raises(ValueError, match="holds no"):
        TableOptimizer(theirs)
    optimizer = TableOptimizer(ours)
    with pytest.raises(ValueError, match="only tables"):
        optimizer.add_param_group({"params": ours[1].parameters()})
    (torch.nan * plain_loss(ours)).backward()
    with pytest.raises(ValueError, match="NaN"):
        optimizer.step()
    assert_same(ours, theirs)


def test_frozen_tables_stay_so_in_a_copy():
    ours, theirs = pair()
    ours.requires_grad_(False)
    ours[1].requires_grad_(True)
    for model in (ours, copy.deepcopy(ours)):
        plain_loss(model.train()).backward()
        assert_same(model, theirs)
    plain_loss(ours.requires_grad_(True)).backward()
    assert ours[0].steps == 1


def test_only_backward_trains():
    ours, theirs = pair()
    weights = torch.ones(2, 2, requires_grad=True)
    loss = ours[1](ours[0](IDS, per_sample_weights=weights)).sum()
    torch.autograd.grad(loss, weights, retain_graph=True)
    torch.autograd.grad(loss, list(ours.parameters()), retain_graph=True)
    loss.backward(inputs=list(dense_parameters(ours)), retain_graph=True)
    assert_same(ours, theirs)
    loss.backward()
    assert ours[0].steps == 1
    assert ours[0].anchor.grad is None


def test_a_pass_that_fails_leaves_nothing_behind():
    def fail(_):
        raise KeyError

    ours, theirs = pair()
    weights = torch.ones(2, 2, requires_grad=True)
    weights.register_hook(fail)
    with pytest.raises(KeyError):
        ours[0](IDS + 5, per_sample_weights=weights).sum().backward()
    for model in (ours, theirs):
        plain_loss(model).backward()
    torch.optim.SGD(theirs[0].parameters(), lr=0.1).step()
    assert_same(ours, theirs)


def test_a_product_with_a_table_gets_the_right_gradient_or_an_error():
    ours, theirs = pair()
    table = ours[0].weights()[0]
    query = torch.ones(4, requires_grad=True)
    ((table @ query).sum() + ours(IDS).sum()).backward()
    assert_close(query.grad, theirs[0].weight.sum(0))

    updates = [
        lambda: plain_loss(ours).backward(),
        lambda: halfstep.sgd(table, torch.ones(1, 4), [3], lengths=[1]),
    ]
    for update in updates:
        product = (table @ query).sum()
        update()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()
