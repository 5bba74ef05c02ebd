"""Exported models give their own scores under ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import halfstep

pytestmark = pytest.mark.filterwarnings("ignore::halfstep.InputWarning", "ignore:the model is worse")
FIXTURES = Path(__file__).parents[2] / "crates/halfstep/tests"


def rows(count, seed):
    rng = np.random.default_rng(seed)
    seconds = 1_700_000_000 + rng.integers(10**7, size=count)
    days = pd.to_datetime(rng.integers(10_000, 20_000, count), unit="D")
    frame = pd.DataFrame(
        {
            "user": [f"üser {number}" for number in rng.zipf(1.3, count) % 500],
            "kind": rng.choice(["a", " a ", "TRUE", "true", "7", "7.0", "", "NA"], count),
            "score": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count).round(1)),
            "level": rng.zipf(3.5, count) % 12 - 2.0,
            "aisle": (rng.zipf(1.2, count) * 37 % 60).astype(str),
            "seconds": seconds.astype(float),
            "milliseconds": np.where(rng.random(count) < 0.05, 0.0, 1000.0 * rng.permutation(seconds)),
            "day": days.strftime("%Y%m%d").astype(float),
            "tags": [" | ".join(rng.choice(list("abcdef"), rng.integers(4))) for _ in range(count)],
        }
    )
    logits = frame.score.fillna(1) + frame.tags.str.contains("a") + 2 * np.sin(frame.aisle.astype(int) ** 2)
    return frame, logits + rng.logistic(size=count)


def exported_scores(model, frame, path):
    inputs = model.export_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    types = {"string": object, "float64": float}
    given = {name: frame[name.removesuffix("_")].to_numpy(types[own]) for name, own in inputs.items()}
    return onnxruntime.InferenceSession(path).run(["score"], given)[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"arch": "fm", "table": "f32", "pairs": False},
        {"arch": "dlrm", "table": "bf16"},
        {"task": "regression"},
        {"arch": "dlrm", "drop": ["score", "level", "seconds", "milliseconds", "day", "aisle"]},
        {"drop": ["score", "level", "seconds", "milliseconds", "day", "aisle", "user", "kind"]},
    ],
)
def test_every_kind_of_column_and_layer_is_exported(options, tmp_path):
    known, logits = rows(6000, 0)
    labels = 100 + 10 * logits if "task" in options else logits > 0
    training = halfstep.train(known.assign(y=labels), tmp_path / "model", multi="tags", epochs=2, **options)
    if "drop" not in options:
        encodings = [column["encodings"] for column in training.columns]
        assert all(own in encodings for own in (["number", "category"], ["category", "number"], ["bag"]))
        assert ["time", "weekday", "hour"] in encodings and ["time", "weekday"] in encodings
    model = halfstep.Model.load(tmp_path / "model")
    new = rows(2000, 1)[0]
    new.loc[:3, "score"] = [np.inf, -1e300, -0.0, 1e-320]
    new.loc[:3, "level"] = [np.nan, 0.5, 1e19, 99]
    new.loc[:3, "aisle"] = ["", "other", "3.0", "1e1"]
    new.loc[:3, "tags"] = ["z|a", "|", "NA", "a|a"]
    for frame in (new, known, new[1:2], new[:1].assign(user="", tags="")):
        found = exported_scores(model, frame, tmp_path / "model.onnx")
        np.testing.assert_allclose(found, model.predict(frame), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("arch", ["deepfm", "dlrm"])
def test_many_columns_are_grouped_as_in_the_model(arch, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 131))).add_prefix("x")
    halfstep.train(frame.assign(y=frame.x0 > 0), tmp_path / "model", arch=arch, epochs=2)
    model = halfstep.Model.load(tmp_path / "model")
    np.testing.assert_allclose(
        exported_scores(model, frame, tmp_path / "onnx"), model.predict(frame), atol=1e-5
    )


def test_what_onnx_cannot_encode_is_refused(tmp_path):
    known, logits = rows(1000, 0)
    halfstep.train(known.assign(y=logits > 0), tmp_path / "model", max_categories=50, epochs=1)
    for path, message in [
        (tmp_path / "model", "hashes some of its categories"),
        (FIXTURES / "version-1/libsvm.model", "libsvm"),
    ]:
        with pytest.raises(ValueError, match=message):
            halfstep.Model.load(path).export_onnx(tmp_path / "onnx")
    assert not (tmp_path / "onnx").exists()
