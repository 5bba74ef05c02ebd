import gzip

import numpy as np
import pytest

import halfstep


def test_a_model_trains_and_predicts_from_gzipped_text(tmp_path):
    rng, data, model = np.random.default_rng(0), tmp_path / "data.csv.gz", tmp_path / "model"
    items, prices = rng.integers(200, size=6000), rng.normal(size=6000)
    sold = rng.normal(size=200)[items] - prices + rng.normal(size=6000) / 2 > 0
    lines = [
        f"{item};{price:.3f};{label}".replace(".", ",")
        for item, price, label in zip(items, prices, sold, strict=True)
    ]
    data.write_bytes(gzip.compress("\n".join(["Sales in May", "item;price;sold", *lines]).encode()))

    with pytest.warns(halfstep.InputWarning, match="title"):
        training = halfstep.train(data, model, label="sold", seed=np.int64(1), table="bf16")
        scores, prediction = halfstep.predict(model, data, report=True)
    assert [column["kind"] for column in training.columns] == ["category", "number"]
    assert training.auc > 0.9 and training.positive == "true"
    assert prediction.log_loss == pytest.approx(-np.log(np.where(sold, scores, 1 - scores)).mean(), rel=1e-5)

    for call, error in [
        (lambda: halfstep.train(data, model), ValueError),
        (lambda: halfstep.train(data, model, label=3, arch="tree"), ValueError),
        (lambda: halfstep.train(data, model, label=3, lr=1e9), np.linalg.LinAlgError),
        (lambda: halfstep.train(tmp_path / "absent", model), FileNotFoundError),
        (lambda: halfstep.predict(data, data), ValueError),
    ]:
        with pytest.raises(error):
            call()
