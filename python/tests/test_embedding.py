import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import halfstep

INDICES, OFFSETS = np.array([3, 1, 3, 0, 4]), np.array([0, 3, 3, 5])
BAG_OF = np.array([0, 0, 0, 2, 2])
DTYPES = [np.float32, np.float16, ml_dtypes.bfloat16]


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_look_up_pools_in_every_way(dtype):
    w, weights = normal(6, 11, dtype=dtype), normal(5)
    rows, members = w[INDICES].astype(float), np.arange(3)[:, None] == BAG_OF
    for found, expected in [
        (halfstep.embedding_bag(w, INDICES, OFFSETS), members @ rows),
        (halfstep.embedding_bag(w, INDICES.astype("i4"), lengths=[3, 0, 2]), members @ rows),
        (halfstep.embedding_bag(w, INDICES, OFFSETS, "mean"), members @ rows / [[3], [1], [2]]),
        (halfstep.embedding_bag(w, INDICES, OFFSETS + 7, weights=weights), members * weights @ rows),
        (halfstep.embedding_bag(w, INDICES, mode="none"), rows),
    ]:
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_each_rule_takes_its_first_step():
    g, summed, start = normal(3, 11), np.zeros((6, 11)), normal(6, 11)
    np.add.at(summed, INDICES, g[BAG_OF])
    by_row = summed / (np.sqrt((summed**2).mean(1, keepdims=True)) + 1e-8)
    for update, states, direction in [
        (halfstep.sgd, [], summed),
        (halfstep.adagrad, [(6, 11)], np.sign(summed)),
        (halfstep.rowwise_adagrad, [6], by_row),
        (halfstep.rowwise_adam, [(6, 11), 6], by_row),
    ]:
        w, states = start.copy(), [np.zeros(shape, "f") for shape in states]
        update(w, *states, g, INDICES, OFFSETS, lr=0.1, duplicates="sum", step=0)
        np.testing.assert_allclose(w, start - 0.1 * direction, atol=1e-5)
        assert all(state.any() for state in states)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_seed_and_step_fix_the_rounding_whatever_the_gradients_layout(dtype):
    g = normal(3, 200)

    def updated(g, **options):
        w = normal(6, 200, dtype=dtype)
        halfstep.rowwise_adagrad(w, np.zeros(6, "f"), g, INDICES, OFFSETS, **options)
        return w.tobytes()

    apart = np.pad(g, [(0, 0), (3, 5)], constant_values=np.nan)[:, 3:-5]
    assert updated(g, step=1) == updated(apart, step=1) == updated(np.asfortranarray(g), step=1)
    assert len({updated(g, step=2**40), updated(g, step=2**40, seed=1), updated(g), updated(g)}) == 4


def test_bad_input_changes_nothing():
    w, h, g = normal(6, 4), np.zeros(6, "f"), normal(3, 4)
    frozen, before = w.view(), w.copy()
    frozen.flags.writeable = False
    for change, error, message in [
        ({"indices": [3, 1, 3, 0, 6]}, IndexError, r"indices\[4\] is 6"),
        ({"indices": np.full(5, 2**64 - 1, "u8")}, IndexError, r"indices\[0\]"),
        ({"indices": INDICES / 1}, ValueError, "integers"),
        ({"offsets": OFFSETS[:-1]}, ValueError, "end of the last bag"),
        ({"lengths": [3, 0, 2]}, ValueError, "either offsets or lengths"),
        ({"g": g * np.float32("nan")}, ValueError, r"gradient\[0, 0\] is NaN"),
        ({"g": g.astype(float)}, ValueError, "float32"),
        ({"g": g[:2]}, ValueError, "must be 3, not 2"),
        ({"g": w[:3]}, ValueError, "overlap"),
        ({"h": w.reshape(-1)[:6]}, ValueError, "overlap"),
        ({"h": h[:5]}, ValueError, "shape"),
        ({"w": frozen}, ValueError, "read-only"),
        ({"w": w[:, :2]}, ValueError, "contiguous"),
        ({"eps": 0}, ValueError, "eps"),
        ({"rounding": "up"}, ValueError, "stochastic"),
        ({"threads": 0}, ValueError, "threads"),
    ]:
        with pytest.raises(error, match=message):
            halfstep.rowwise_adagrad(
                **{"w": w, "h": h, "g": g, "indices": INDICES, "offsets": OFFSETS} | change
            )
        assert (w == before).all() and not h.any()


def test_importing_does_not_need_torch():
    code = "import sys, halfstep; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
