"""The runtime: build a graph, compile it once, save it, and run its programs by name."""

from .._native import Factors, Program, Step
from ._engine import Engine, Executable
from ._graph import Graph, Optimizer, Uniform, repeat, sequence
from ._tensor import Tensor

__all__ = [
    "Engine",
    "Executable",
    "Factors",
    "Graph",
    "Optimizer",
    "Program",
    "Step",
    "Tensor",
    "Uniform",
    "repeat",
    "sequence",
]
