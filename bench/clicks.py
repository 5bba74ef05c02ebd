"""halfstep.train against the same models in PyTorch with sparse embeddings, on Criteo-shaped rows.

halfstep starts from the text file, and its time includes its first pass and its validation. PyTorch has its
rows encoded and in memory.

Needs: pip install . torch
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

import halfstep

COUNTS, HASHED, DIM, BATCH, BINS = 13, 26, 16, 1024, 128
rng = np.random.default_rng(0)


class Model(nn.Module):
    """Without halfstep's penalty on the embeddings, which would only slow it down."""

    def __init__(self, rows: int, arch: str) -> None:
        super().__init__()
        self.arch, self.table, self.linear = arch, nn.Embedding(rows, DIM, sparse=True), nn.Linear(DIM, 1)
        nn.init.uniform_(self.table.weight, -0.03, 0.03)
        slots = COUNTS + HASHED
        self.pairs = torch.tril_indices(slots + 1, slots + 1, -1)
        self.bottom = nn.Sequential(nn.Linear(COUNTS, DIM), nn.ReLU())
        width = self.pairs.shape[1] + DIM if arch == "dlrm" else slots * DIM + COUNTS
        self.head = nn.Sequential(
            nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1)
        )

    def forward(self, indices: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        vectors = self.table(indices)
        total = vectors.sum(1)
        logits = self.linear(total)[:, 0]
        if self.arch == "dlrm":
            bottom = self.bottom(numbers)
            both = torch.cat([bottom[:, None], vectors], 1)
            products = (both @ both.mT)[:, self.pairs[0], self.pairs[1]]
            return logits + self.head(torch.cat([products, bottom], 1))[:, 0]
        logits = logits + (total.square() - vectors.square().sum(1)).sum(1) / 2
        if self.arch == "deepfm":
            logits = logits + self.head(torch.cat([vectors.flatten(1), numbers], 1))[:, 0]
        return logits


def write_log(path: Path, rows: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Returns each cell's row in one table, and the labels."""
    counts = np.exp(rng.uniform(0, 8, (rows, COUNTS))).astype(int) - 2
    ids = rng.zipf(1.2, (rows, HASHED)) % np.geomspace(10, 1e6, HASHED).astype(int)
    logits = np.sin(ids[:, ::5] * 1.7).sum(1) / 2 + np.log(counts[:, 0] + 2) / 4 - 2
    labels = rng.random(rows) < 1 / (1 + np.exp(-logits))
    line = "\t".join(["%d"] * (1 + COUNTS) + ["%08x"] * HASHED) + "\n"
    with path.open("w") as file:
        for piece in np.array_split(np.column_stack([labels, counts, ids * 2654435761 % 2**32]), 100):
            file.writelines(line % tuple(row) for row in piece.tolist())

    encoded = [(np.log(column + 2) / 8 * BINS).astype(int) for column in counts.T]
    for column in ids.T:
        is_kept = np.bincount(column) > 1
        encoded.append((is_kept.cumsum() * is_kept)[column])
    starts = np.cumsum([0] + [column.max() + 1 for column in encoded[:-1]])
    return np.column_stack(encoded) + starts, labels.astype(np.float32)


def torch_rate(arch: str, indices: torch.Tensor, labels: torch.Tensor, steps: int = 150) -> float:
    model, numbers = Model(int(indices.max()) + 1, arch), torch.rand(BATCH, COUNTS)
    dense = [own for name, own in model.named_parameters() if not name.startswith("table")]
    optimizers = torch.optim.Adagrad([model.table.weight], 0.05), torch.optim.AdamW(dense, 0.002)
    times = [time.perf_counter()]
    for own, targets in list(zip(indices.split(BATCH), labels.split(BATCH), strict=True))[:steps]:
        model.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(own, numbers[: len(own)]), targets).backward()
        for optimizer in optimizers:
            optimizer.step()
        times.append(time.perf_counter())
    return BATCH / float(np.median(np.diff(times)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as name:
        log = Path(name, "log.tsv")
        indices, labels = map(torch.from_numpy, write_log(log, parser.parse_args().rows))
        for arch, epochs in product(("fm", "deepfm", "dlrm"), (1, None)):
            rates = []
            for _ in range(3):
                # PyTorch's threads spin for a while after its last step.
                time.sleep(0.3)
                ours = halfstep.train(log, Path(name, "model"), arch=arch, epochs=epochs, batch=BATCH)
                rates.append([ours.rows_per_second, torch_rate(arch, indices, labels)])
            ratios = np.divide(*np.transpose(rates))
            spread = f"{np.median(ratios):.2f}x PyTorch ({ratios.min():.2f} to {ratios.max():.2f})"
            rate = f"{np.median(rates, 0)[0]:,.0f} rows/s"
            print(f"{arch}, {ours.epochs} epochs: {rate}, {spread}, AUC {ours.auc:.4f}", flush=True)


if __name__ == "__main__":
    main()
