"""Embedding tables, solves and determinants for PyTorch models. Only this package needs torch."""

from ._bags import EmbeddingBags
from ._embedding import Embedding
from ._linalg import slogdet, solve
from ._optimizer import TableOptimizer, dense_parameters

__all__ = ["Embedding", "EmbeddingBags", "TableOptimizer", "dense_parameters", "slogdet", "solve"]
