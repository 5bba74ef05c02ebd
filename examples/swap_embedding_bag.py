"""Trains a small classifier twice: with nn.EmbeddingBag, and with halfstep's f16 table in its place."""

import torch
from torch import nn

from halfstep.torch import EmbeddingBags

WORDS, DIM, LENGTH = 2000, 16, 8


def train(use_halfstep: bool) -> float:
    """Returns the loss on new documents, whose labels follow from a hidden score for each word."""
    torch.manual_seed(0)
    scores, generator = torch.randn(WORDS), torch.Generator().manual_seed(1)
    if use_halfstep:
        # It trains itself during backward(), so the optimizer below does not touch it.
        table: nn.Module = EmbeddingBags([(WORDS, DIM)], dtype=torch.float16, lr=0.05)
    else:
        table = nn.EmbeddingBag.from_pretrained(torch.randn(WORDS, DIM) / 200, freeze=False, mode="sum")
    model = nn.Sequential(table, nn.Linear(DIM, 1), nn.Flatten(0))
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.05)

    def loss(documents: int) -> torch.Tensor:
        words = torch.randint(WORDS, (documents, LENGTH), generator=generator)
        labels = torch.bernoulli(scores[words].sum(1).sigmoid(), generator=generator)
        return nn.functional.binary_cross_entropy_with_logits(model(words), labels)

    for _ in range(300):
        optimizer.zero_grad()
        loss(256).backward()
        optimizer.step()
    model.eval()
    return loss(10_000).item()


if __name__ == "__main__":
    print(f"log-loss with nn.EmbeddingBag: {train(False):.3f}")
    print(f"log-loss with EmbeddingBags:   {train(True):.3f}")
