"""halfstep's embedding kernels and PyTorch module against FBGEMM's, in interleaved rounds on x86-64 Linux.

Needs: pip install . torch iced-x86 && pip install --no-deps fbgemm-gpu-cpu==1.9.0
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from statistics import geometric_mean

import fbgemm_peer as fbgemm
import numpy as np
import torch
from fbgemm_peer import Array

import halfstep
import halfstep.torch

BAGS, POOL = 2048, 20
rng = np.random.default_rng(0)


def batches(rows: int, spread: str, size: int) -> Iterator[Array]:
    """New indices for every call, so that no call finds its rows in the cache because of the one before."""
    ranks, order = np.cumsum(np.arange(1, rows + 1) ** -1.05), rng.permutation(rows)
    while spread == "zipf":
        yield order[np.searchsorted(ranks, rng.random(size) * ranks[-1])]
    while True:
        yield rng.integers(rows, size=size)


def race(source: Iterator[Array], *calls: Callable[[Array], object], run: int = 4) -> Array:
    """The median seconds of each call. They take turns, and the first of each run is not counted."""
    times = np.zeros((5, len(calls), run))
    for turn, side in np.ndindex(times.shape[:2]):
        for place, indices in enumerate([next(source) for _ in range(run)]):
            start = time.perf_counter()
            calls[side](indices)
            times[turn, side, place] = time.perf_counter() - start
    return np.median(times[..., 1:], axis=(0, 2))


def table(rows: int, dim: int, dtype: torch.dtype) -> tuple[Array, Array]:
    """Weights and state on huge pages, which both sides use."""
    own = halfstep.torch.EmbeddingBags([(rows, dim)], dtype).state_dict()
    return own["tables.0.weight"].numpy(), own["tables.0.row_state"].numpy()


def summarise(name: str, ratios: list[float]) -> None:
    print(f"{name}: {geometric_mean(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def kernels() -> None:
    offsets, shipped, repaired, look_ups = np.arange(BAGS + 1) * POOL, [], [], []
    for rows, dim, dtype in product((4_000_000, 10_000), (16, 64, 100, 128), (torch.float32, torch.float16)):
        (w, h), g = table(rows, dim, dtype), rng.normal(0, 0.01, (BAGS, dim)).astype("f")
        for spread in ("uniform", "zipf")[: 1 + (rows > 10_000)]:
            source, out = batches(rows, spread, BAGS * POOL), np.empty_like(g)
            ours = partial(halfstep.embedding_bag, w, offsets=offsets, threads=1)
            times = race(source, ours, fbgemm.look_up(w, offsets, out))
            look_ups.append(times[1] / times[0])
            for rounding in ("truncate", "stochastic")[: 1 + (dtype == torch.float16)]:
                ours = partial(
                    halfstep.rowwise_adagrad, w, h, g, offsets=offsets, rounding=rounding, threads=1
                )
                peer = partial(fbgemm.update, w, h, g, offsets, rounding == "stochastic")
                times = race(source, ours, peer(repaired=False), peer(repaired=True))
                shipped.append(times[1] / times[0])
                repaired.append(times[2] / times[0])
    summarise("update, against FBGEMM as shipped", shipped)
    summarise("update, against FBGEMM repaired", repaired)
    summarise("look-up", look_ups)


def steps() -> None:
    shapes = [(1_000_000, 64)] * 8
    offsets, grad = torch.arange(8 * BAGS + 1) * POOL, torch.randn(BAGS, 8 * 64) * 0.01

    def step(module: torch.nn.Module, indices: Array) -> None:
        module(torch.from_numpy(indices), offsets).backward(grad)

    for dtype in (torch.float32, torch.float16):
        modules = halfstep.torch.EmbeddingBags(shapes, dtype), fbgemm.module(shapes, dtype == torch.float16)
        for spread, threads in product(("uniform", "zipf"), (1, 2)):
            torch.set_num_threads(threads)
            source = batches(1_000_000, spread, 8 * BAGS * POOL)
            ours, theirs = race(source, *(partial(step, module) for module in modules), run=3)
            print(
                f"step, {dtype}, {spread}, {threads} threads: {ours * 1e3:.1f} ms, {theirs / ours:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    kernels()
    steps()
