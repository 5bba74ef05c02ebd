"""The check of `sample_weight` that all estimators of `halfstep.sklearn` share."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from ._matrices import Array


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Array = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have the shape ({rows},), not {weights.shape}")
    if (weights < 0).any():
        raise ValueError("sample_weight must not be negative")
    if not weights.any():
        raise ValueError("sample_weight must have at least one non-zero weight")
    return weights
