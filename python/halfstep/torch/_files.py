"""A module as a file of tables. `docs/formats.md` describes the layout."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ._table import DTYPES

if TYPE_CHECKING:
    from ._bags import EmbeddingBags


class Stored(NamedTuple):
    shapes: list[tuple[int, int]]
    parts: list[list[NDArray[np.uint8]]]
    options: dict[str, Any]
    """Keywords for the module's constructor."""
    steps: int


def save(module: "EmbeddingBags", path: str) -> None:
    tables = module._tables()
    settings = {
        "mode": module.mode,
        "include_last_offset": bool(module.include_last_offset),
        "accumulation_steps": int(module.accumulation_steps),
        "feature_tables": list(module.feature_tables),
    }
    _native.save_tables(
        path,
        [table.shared(writes=False).spec for table in tables],
        [table.parts() for table in tables],
        module._optimizer(),
        int(module.steps),
        None if settings == _default_settings(len(tables)) else json.dumps(settings),
    )


def load(path: str) -> Stored:
    parts, text = _native.load_tables(path)
    specs, saved = json.loads(text)
    formats = {spec["format"] for spec in specs}
    if len(formats) > 1:
        raise ValueError(f"{path} mixes tables in {sorted(formats)}, but one module has one dtype")
    options = saved["optimizer"]
    options["optimizer"] = options.pop("rule")
    options["betas"] = tuple(options["betas"])
    options["dtype"] = DTYPES[formats.pop()]
    options["padding_idx"] = [spec["padding"] for spec in specs]
    # Defaults are left out, since `Embedding` takes no settings for bags.
    defaults = _default_settings(len(specs))
    options |= {name: value for name, value in saved.get("module", {}).items() if value != defaults[name]}
    return Stored([(spec["rows"], spec["dim"]) for spec in specs], parts, options, saved["steps"])


def _default_settings(tables: int) -> dict[str, Any]:
    """The settings that a file of version 1 stands for."""
    features = list(range(tables))
    return {"mode": "sum", "include_last_offset": True, "accumulation_steps": 1, "feature_tables": features}
