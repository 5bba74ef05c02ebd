"""Races `halfstep hpl` against ScaLAPACK, and checks the cost model against runs.

Needs Open MPI, ScaLAPACK, and `cargo build --release --features mpi`.
"""

import json
import math
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).parent
BINARY = os.environ.get("HALFSTEP_BIN", HERE / "../target/release/halfstep")
ROUNDS = 5
BLOCK = 256


def launch(ranks: int, *command: object) -> str:
    flags = ["--allow-run-as-root"] * (os.geteuid() == 0) + [
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "pml",
        "ob1",
    ]
    words = (["mpirun", *flags, "-n", ranks] if ranks > 1 else []) + list(command)
    return subprocess.check_output(
        list(map(str, words)), text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    )


def hpl(n: int, p: int, q: int, precision: str, threads: int = 1) -> dict[str, Any]:
    flags = ["--grid", f"{p}x{q}", "--block", BLOCK, "--precision", precision, "--threads", threads]
    return json.loads(launch(p * q, BINARY, "hpl", "-n", n, *flags, "--json"))


def race(n: int = 8192) -> None:
    with tempfile.TemporaryDirectory() as folder:
        peer = Path(folder) / "pdgesv"
        subprocess.check_call(["mpicc", "-O2", HERE / "pdgesv.c", "-o", peer, "-lscalapack-openmpi"])
        rounds = []
        for _ in range(ROUNDS):
            theirs = float(launch(2, peer, n, 192, 1, 2))
            ours = [hpl(n, 1, 2, precision)["seconds"] for precision in ("i16", "bf16", "f16")]
            rounds.append([theirs / own for own in ours] + [hpl(n, 1, 1, "i16", 2)["seconds"] / ours[0]])
    for name, ratios in zip(
        ("i16", "bf16", "f16", "ranks against threads"), zip(*rounds, strict=True), strict=True
    ):
        print(f"| {name} | {median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f}) |")


@dataclass(frozen=True)
class Rank:
    """Operations a second in updates, panels and rows; entries a second in all passes; and the network."""

    updates: float
    panels: float
    rows: float
    entries: float
    bytes_a_second: float = 5e9
    latency: float = 1e-6

    def seconds(self, n: int, block: int, p: int, q: int, iterations: int = 3) -> float:
        ranks, hops = p * q, math.ceil(math.log2(p * q))
        busiest = 1 + 1.5 * block * (p + q - 2) / n
        compute = (
            2 / 3 * n**3 - n * n * block
        ) * busiest / ranks / self.updates + n * n / ranks / self.entries
        panels = n * n * block / 2 * (1 / ranks / self.panels + 1 / q / self.rows)
        sent = n * n * ((p > 1) / q + (q > 1) / p) + (iterations + 2) * 16 * n * hops
        messages = n / block * (p + 4 * (iterations + 1) * hops) * (ranks > 1)
        return compute + panels + sent / self.bytes_a_second + messages * self.latency


def fit(n: int = 8192) -> Rank:
    """From two ranks, since a core is slower while its neighbour works."""
    runs = [hpl(n, 1, 2, "f16")["phases"] for _ in range(ROUNDS)]
    rates = (1e9 / 2 * median(run[name]["gflops"] for run in runs) for name in ("updates", "panels", "rows"))
    return Rank(
        *rates, n * n / 2 / median(run["scaling"]["mean"] + run["refinement"]["mean"] for run in runs)
    )


def check(rank: Rank) -> None:
    for n, p, q in [(4096, 1, 2), (8192, 1, 1), (8192, 2, 1), (12288, 1, 2)]:
        measured = median(hpl(n, p, q, "f16")["seconds"] for _ in range(3))
        print(f"| {n} | {p}×{q} | {rank.seconds(n, BLOCK, p, q):.2f} | {measured:.2f} |")


if __name__ == "__main__":
    race()
    print(fitted := fit())
    check(fitted)
