"""How training's time and memory follow its data: Parquet against CSV, ten times the rows, and four ranks.

Needs: GNU time, pip install numpy pyarrow, and cargo build --release --features mpi
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from timing import race

rng = np.random.default_rng(0)
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n"]


def log_of_clicks(rows: int) -> pa.Table:
    """Criteo's shape: 13 counts, and 26 hashed IDs."""
    columns = {f"count{own}": np.exp(rng.uniform(0, 8, rows)).astype(int) for own in range(13)}
    for own, values in enumerate(np.geomspace(10, 1e6, 26).astype(int)):
        ids, places = np.unique(rng.zipf(1.2, rows) % values, return_inverse=True)
        columns[f"id{own}"] = pa.array([f"x{each * 2654435761 % 2**32:08x}" for each in ids]).take(places)
    return pa.table({"click": rng.random(rows) < np.log(columns["count0"]) / 10, **columns})


def write_csv(table: pa.Table, path: Path) -> None:
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def cost(command: list[str]) -> tuple[float, float]:
    """The seconds, and the most megabytes that any one of its processes held."""
    start = time.perf_counter()
    # A child starts with its parent's peak, so GNU time stands between them and measures.
    with tempfile.NamedTemporaryFile() as peak:
        subprocess.run(["time", "-f", "%M", "-o", peak.name, *command], check=True, capture_output=True)
        return time.perf_counter() - start, int(peak.read()) / 1e3


def compare_formats(train: list[str], table: pa.Table) -> None:
    write_csv(table, Path("log.csv"))
    pyarrow.parquet.write_table(table, "log.parquet")
    result = race(lambda: cost([*train, "log.parquet"]), lambda: cost([*train, "log.csv"]), rounds=5)
    print(f"CSV's time over Parquet's: {result}", flush=True)


def compare_lengths(train: list[str], table: pa.Table) -> None:
    """Both files repeat the same rows, so that they have the same categories."""
    costs = []
    for copies in (2, 20):
        write_csv(pa.concat_tables([table] * copies), Path("log.csv"))
        costs.append(cost([*train, "log.csv"]))
    seconds, memory = np.divide(costs[1], costs[0])
    print(f"ten times {2 * len(table)} rows: {seconds:.1f} times the time, {memory:.2f} times the memory")


def compare_ranks(train: list[str]) -> None:
    """Eight columns of 250,000 IDs with 256 values in f16 make a table of 1 GB."""
    columns = {f"id{own}": rng.permutation(750_000) % 250_000 for own in range(8)}
    write_csv(pa.table({"click": rng.random(750_000) < 0.3, **columns}), Path("ids.csv"))
    command = [*train, "ids.csv", "--arch", "fm", "--dim", "256", "--categorical", ",".join(columns)]
    one, four = (cost([*MPIRUN, ranks, *command])[1] for ranks in ("1", "4"))
    print(f"a model of {Path('model').stat().st_size / 1e6:.0f} MB: one rank holds {one:.0f} MB, ", end="")
    print(f"and the largest of four {four:.0f} MB, or {four / one:.2f} of that")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halfstep", type=Path, default=Path("target/release/halfstep"))
    train = [str(parser.parse_args().halfstep.resolve()), "train", "-o", "model", "--epochs", "1"]
    table = log_of_clicks(500_000)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        compare_formats(train, table)
        compare_lengths(train, table[:100_000])
        compare_ranks(train)


if __name__ == "__main__":
    main()
