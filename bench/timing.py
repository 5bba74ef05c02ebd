"""Timing in interleaved rounds, for machines whose speed changes from one second to the next."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

WARM_BYTES = 640 << 20


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The mean time of a call."""
    # OpenBLAS's threads spin for a while after a call, and would slow down whatever comes next.
    time.sleep(0.3)
    # A virtual machine can hand idle pages back to its host, and their next use then takes thirty times as
    # long. That would count against the side that needs more memory, so the pages are fetched beforehand.
    np.ones(WARM_BYTES, np.uint8)
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


@dataclass(frozen=True)
class Race:
    """The peer's time over ours in each round, and our median time."""

    ratios: list[float]
    seconds: float

    @property
    def ratio(self) -> float:
        return float(np.median(self.ratios))

    def __str__(self) -> str:
        return f"{self.ratio:.2f} ({min(self.ratios):.2f}–{max(self.ratios):.2f})"


def race(ours: Callable[[], object], peer: Callable[[], object], rounds: int, repeats: int = 1) -> Race:
    own_times = []
    ratios = []
    for _ in range(rounds):
        own_times.append(seconds(ours, repeats))
        ratios.append(seconds(peer, repeats) / own_times[-1])
    return Race(ratios, float(np.median(own_times)))
