"""What a solve says about its result."""

import json
from dataclasses import dataclass


class AccuracyWarning(RuntimeWarning):
    """Few digits of a solution can be trusted, or none."""


@dataclass(frozen=True)
class Attempt:
    """One set of factors, and what came of it."""

    precision: str
    factorization: str
    outcome: str
    """solved, not_converged, too_slow, ill_conditioned, pivot_growth, singular or not_positive_definite."""
    iterations: int
    seconds: float


@dataclass(frozen=True)
class Report:
    """How a solution was found, and how good it is. The fields are those of `halfstep solve --json`."""

    n: int
    right_hand_sides: int
    precision: str
    """The precision of the factors that gave x."""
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


def parse_report(text: str) -> Report:
    fields = json.loads(text)
    fields["attempts"] = tuple(Attempt(**attempt) for attempt in fields["attempts"])
    fields["warnings"] = tuple(fields["warnings"])
    return Report(**fields)
