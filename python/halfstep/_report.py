"""What a solve says about its result."""

import json
import math
from dataclasses import dataclass, field
from typing import Any


class AccuracyWarning(RuntimeWarning):
    """Few digits of a solution can be trusted, or none."""


@dataclass(frozen=True)
class Attempt:
    """One set of factors, and what came of it."""

    precision: str
    factorization: str
    outcome: str
    """solved, not_converged, too_slow, ill_conditioned, badly_scaled, pivot_growth, singular,
    not_positive_definite or abandoned."""
    iterations: int
    seconds: float


@dataclass(frozen=True)
class Report:
    """How a solution was found, and how good it is. The fields are those of `halfstep solve --json`."""

    n: int
    right_hand_sides: int
    precision: str
    """The narrowest precision in the factors that gave x."""
    factorization: str
    """lu or cholesky."""
    attempts: tuple[Attempt, ...]
    iterations: int
    """GMRES steps after the first solve, for the column that took the most."""
    backward_error: float
    """The largest ‖b − Ax‖∞ / (‖A‖∞‖x‖∞) of any column, as given or equilibrated."""
    rcond: float
    """An estimate of the equilibrated matrix's reciprocal condition number in the ∞-norm."""
    verified: bool
    """False only for a result that `force=True` let through."""
    warnings: tuple[str, ...]
    isa: str
    threads: int
    seconds: float
    panels: dict[str, int] = field(default_factory=dict, hash=False)
    """How many panels of the factors had each precision."""
    error_estimate: float = math.nan
    """An estimate of the largest ‖x − x*‖∞ / ‖x*‖∞ of any column, where x* is the exact solution."""
    device: str = field(default="cpu", kw_only=True)
    adapter: str | None = field(default=None, kw_only=True)
    """The name of the GPU."""
    transferred_bytes: int | None = field(default=None, kw_only=True)
    """The bytes that this call moved to the GPU and back."""


@dataclass(frozen=True)
class Usage:
    """Where an engine runs."""

    device: str
    """cpu, gpu or model."""
    adapter: str | None = None
    """The name of the GPU."""
    transferred_bytes: int | None = None
    """The bytes that have gone to the GPU and back since it was attached."""


def parse_report(text: str) -> Report:
    return Report(**report_fields(json.loads(text)))


def report_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a report in JSON, with the types that `Report` has."""
    attempts = tuple(Attempt(**attempt) for attempt in fields["attempts"])
    return fields | {"attempts": attempts, "warnings": tuple(fields["warnings"])}
