"""One table, looked up without pooling."""

from typing import TYPE_CHECKING, Any

import torch

from ._bags import EmbeddingBags

if TYPE_CHECKING:
    from typing_extensions import Self

# Settings of `EmbeddingBags` that mean nothing without bags.
_OF_BAGS = {"mode", "include_last_offset", "feature_tables"}


class Embedding(EmbeddingBags):
    """A table that gives one row for each index, as `torch.nn.Embedding` does.

    It trains like `EmbeddingBags`, whose `dtype`, `lr` and other settings it takes as keywords. Unlike
    torch's, the table is float16 by default, and starts uniform within ±0.01.

    Args:
        padding_idx: a row that starts as zeros, and is not trained.
    """

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, **options: Any
    ) -> None:
        if unknown := _OF_BAGS & options.keys():
            raise TypeError(f"Embedding has no bags, and so no {min(unknown)}")
        super().__init__([(num_embeddings, embedding_dim)], padding_idx=padding_idx, **options)

    @property
    def weight(self) -> torch.Tensor:
        """The table's own memory. Setting its `requires_grad` freezes or thaws the table."""
        table = self._tables()[0].weight
        return table if torch.compiler.is_compiling() else _Weight.of(self, table)

    @property
    def num_embeddings(self) -> int:
        return self._tables()[0].weight.shape[0]

    @property
    def embedding_dim(self) -> int:
        return self._tables()[0].weight.shape[1]

    @property
    def padding_idx(self) -> int | None:
        return self._tables()[0].padding_idx

    def forward(self, indices: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        """Returns float32 of the shape (*indices.shape, embedding_dim)."""
        column = indices.reshape(-1, 1)
        rows = super().forward(column)
        if self.padding_idx is not None:
            # A bag leaves the padding row out, but a pretrained one need not be zeros.
            padding_row = self._tables()[0].weight[self.padding_idx]
            rows = torch.where(column == self.padding_idx, padding_row.float(), rows)
        return rows.view(*indices.shape, self.embedding_dim)

    @classmethod
    def _from_shapes(cls, shapes: list[tuple[int, int]], **options: Any) -> "Self":
        if len(shapes) != 1:
            raise ValueError(f"an Embedding has one table, not {len(shapes)}")
        if isinstance(options.get("padding_idx"), list):
            (options["padding_idx"],) = options["padding_idx"]
        return cls(*shapes[0], **options)


class _Weight(torch.nn.Parameter):
    """A view of a table, through which the usual ways to freeze and to replace a weight reach its module."""

    _module: Embedding

    @classmethod
    def of(cls, module: Embedding, table: torch.Tensor) -> "_Weight":
        weight = cls(table, requires_grad=False)
        weight._module = module
        return weight

    def requires_grad_(self, mode: bool = True) -> "_Weight":
        self._module.requires_grad_(mode)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "requires_grad":
            self.requires_grad_(value)
        elif name == "data":
            self._module._copy_weights([value])
        else:
            super().__setattr__(name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.detach().clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.detach().__reduce_ex__(protocol)  # type: ignore[no-untyped-call, unused-ignore]


def _refuse_tying(module: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> None:
    if isinstance(parameter, _Weight):
        raise ValueError(
            f"the weight of halfstep's Embedding cannot be tied to {type(module).__name__}.{name}, "
            "since only its look-ups train it"
        )


torch.nn.modules.module.register_module_parameter_registration_hook(_refuse_tying)
