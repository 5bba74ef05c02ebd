"""One row from a loaded click model of 60 MB, against LightGBM's predict for 100 trees.

halfstep takes a dict of the cells as they are. LightGBM takes an array that is encoded already, which is its
quickest input.

Needs: pip install . lightgbm
"""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
from timing import race

import halfstep

ROWS, COUNTS, IDS, VALUES = 400_000, 13, 26, 46_000
NAMES = [f"count{own}" for own in range(COUNTS)] + [f"id{own}" for own in range(IDS)]


def main() -> None:
    rng = np.random.default_rng(0)
    cells = np.column_stack([rng.integers(1000, size=(ROWS, COUNTS)), rng.integers(VALUES, size=(ROWS, IDS))])
    labels = rng.logistic(size=ROWS) < np.sin(cells[:, :COUNTS] / 200).sum(1) / 2
    columns = dict(zip(NAMES, cells.T, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        kinds = {"numeric": NAMES[:COUNTS], "categorical": NAMES[COUNTS:]}
        halfstep.train({**columns, "click": labels}, path, epochs=1, **kinds)
        megabytes = path.stat().st_size / 1e6
        model = halfstep.Model.load(path)
    sample = lightgbm.Dataset(cells[:100_000], labels[:100_000])
    trees = lightgbm.train({"objective": "binary", "verbose": -1}, sample, 100)

    row = dict(zip(NAMES, cells[0].tolist(), strict=True))
    encoded = cells[:1].astype(float)
    result = race(lambda: model.predict(row), lambda: trees.predict(encoded), rounds=5, repeats=20_000)
    print(f"one row of {len(NAMES)} columns, {megabytes:.0f} MB: {result.seconds * 1e6:.0f} µs, {result}")


if __name__ == "__main__":
    main()
