"""Embedding tables for PyTorch models. Only this package needs torch."""

from ._bags import EmbeddingBags

__all__ = ["EmbeddingBags"]
