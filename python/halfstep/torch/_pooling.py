"""The look-up, and its derivative by the sample weights."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .. import _arguments, _native


class Bags(NamedTuple):
    """The input of one call. `offsets` ends with the end of the last bag."""

    indices: torch.Tensor
    offsets: torch.Tensor
    weights: torch.Tensor | None

    def copy(self) -> "Bags":
        weights = None if self.weights is None else self.weights.detach().clone()
        return Bags(self.indices.clone(), self.offsets.clone(), weights)


class Derivative(NamedTuple):
    """For each index of one feature: its bag, and that bag's derivative by the index's weight."""

    bags: torch.Tensor
    rows: torch.Tensor


class Pooling:
    """Some tables as they are now, and how their bags are pooled."""

    def __init__(
        self,
        tables: Sequence[torch.Tensor],
        paddings: Sequence[int | None],
        feature_tables: Sequence[int],
        mode: str,
    ) -> None:
        self._tables = tables
        self._paddings = paddings
        self._feature_tables = feature_tables
        self._mode = mode
        self._shared = [
            _arguments.table(table, "a table's weight", writes=False, padding=padding)
            for table, padding in zip(tables, paddings, strict=True)
        ]

    def check(self, bags: Bags) -> _native.Batch:
        """Returns a checked copy of the bags."""
        return _arguments.batch(
            self._shared,
            bags.indices,
            bags.offsets,
            None,
            self._mode,
            bags.weights,
            torch.get_num_threads(),
            self._feature_tables,
        )

    def look_up(self, batch: _native.Batch) -> torch.Tensor:
        out = torch.empty(batch.shape, dtype=torch.float32, device="cpu")
        batch.look_up([table.bytes for table in self._shared], out.numpy())
        return out

    def derivatives(self, bags: Bags) -> list[Derivative]:
        """One for each feature, with copies of the tables' rows."""
        features = len(self._feature_tables)
        all_lengths = bags.offsets.long().diff()
        all_lengths = all_lengths.view(features, len(all_lengths) // features)
        all_indices = torch.split(bags.indices.long(), all_lengths.sum(1).tolist())
        derivatives = []
        for table, indices, lengths in zip(self._feature_tables, all_indices, all_lengths, strict=True):
            padding = self._paddings[table]
            is_pooled = indices != (-1 if padding is None else padding)
            bag_of_index = torch.repeat_interleave(lengths)
            rows = torch.where(is_pooled[:, None], self._tables[table][indices].float(), 0)
            if self._mode == "mean":
                counts = bag_of_index[is_pooled].bincount(minlength=len(lengths))
                rows /= counts.clamp(min=1)[bag_of_index, None]
            derivatives.append(Derivative(bag_of_index, rows))
        return derivatives


def weight_gradient(derivatives: Sequence[Derivative], grad: torch.Tensor) -> torch.Tensor:
    """The gradient by the sample weights, from `grad`, which is that by the output."""
    of_features = torch.split(grad, [derivative.rows.shape[1] for derivative in derivatives], dim=1)
    pairs = zip(derivatives, of_features, strict=True)
    return torch.cat([(rows * of_feature[bags]).sum(1) for (bags, rows), of_feature in pairs])
