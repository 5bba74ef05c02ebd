"""The gpu device: its shapes, its update's rate, and whole solves beside our CPU path and PyTorch in fp64.

Usage: pip install . torch && python bench/gpu.py [--adapter 0] [--sizes 16384 32768] [--rounds 3]

Every solve starts and ends in the host's memory, so PyTorch's time on a GPU includes its transfers too.
n = 32,768 needs about 26 GB there.
"""

import argparse
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from timing import race

import halfstep
from halfstep import _native

Array = NDArray[np.float64]

# The solver's block for large matrices, and one twice as wide, which halves the update's traffic to memory.
BLOCKS = (256, 512)


def describe(adapter: halfstep.Adapter) -> None:
    shapes = ", ".join(f"{side}×{side}×{side}" for side in adapter.matrix_tiles) or "none"
    print(f"gpu:{adapter.number}: {adapter.name} ({adapter.kind}), {adapter.driver}")
    print(f"{adapter.memory_bytes / 2**30:.1f} GiB, subgroups of {adapter.subgroup}, f64: {adapter.has_f64}")
    print(f"Cooperative matrices from f16 into f32: {shapes}")
    if adapter.kind == "software":
        print("This adapter is emulated on the CPU, so the times below say nothing about any GPU.")


def update_rates(adapter: halfstep.Adapter, n: int) -> None:
    print("\n| Update kernel | n | Block | Tflop/s |\n|---|---|---|---|")
    repeats = 1 if adapter.kind == "software" else 50
    for block in BLOCKS:
        kernel, flops = _native.gpu_update_rate(adapter.number, n, block, repeats)
        print(f"| {kernel} | {n} | {block} | {flops / 1e12:.4g} |", flush=True)


def system(n: int) -> tuple[Array, Array]:
    """Well-conditioned, with its large entries off the diagonal, so that every step exchanges rows."""
    rng = np.random.default_rng(0)
    a = rng.random((n, n))
    a -= 0.5
    a[rng.permutation(n), np.arange(n)] += np.sqrt(n)
    return a, rng.normal(size=n)


def torch_solve(a: Array, b: Array, device: str) -> Callable[[], object]:
    return lambda: torch.linalg.solve(torch.from_numpy(a).to(device), torch.from_numpy(b).to(device)).cpu()


def solve(n: int, device: str, torch_device: str, rounds: int) -> None:
    a, b = system(n)
    # The first calls compile kernels and wake the libraries.
    x, report = halfstep.solve(a, b, device=device, report=True)
    peer = torch_solve(a, b, torch_device)
    assert np.allclose(x, peer(), rtol=0, atol=1e-9 * abs(x).max())
    against_cpu = race(lambda: halfstep.solve(a, b, device=device), lambda: halfstep.solve(a, b), rounds)
    against_torch = race(lambda: halfstep.solve(a, b, device=device), peer, rounds)
    print(
        f"| {n} | {report.precision}, {report.iterations} steps | {report.transferred_bytes / a.nbytes:.2f} "
        f"| {against_cpu.seconds:.2f} | {against_cpu} | {against_torch} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--adapter", type=int, default=0)
    parser.add_argument("--sizes", type=int, nargs="+", default=[16_384, 32_768])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    adapters = halfstep.adapters()
    if arguments.adapter not in range(len(adapters)):
        parser.error(f"there is no gpu:{arguments.adapter}; `halfstep devices` lists the adapters")
    describe(adapters[arguments.adapter])
    update_rates(adapters[arguments.adapter], arguments.sizes[0])

    torch_device = "cuda" if torch.cuda.is_available() else "cpu"
    print("\nThe last two columns are the other's time over that of the gpu device.\n")
    print(
        f"| n | Factors | Moved, over A | Seconds | Our CPU path | `torch.linalg.solve` on {torch_device} |"
    )
    print("|---|---|---|---|---|---|")
    for n in arguments.sizes:
        solve(n, f"gpu:{arguments.adapter}", torch_device, arguments.rounds)


if __name__ == "__main__":
    main()
