"""Frames, dicts and Parquet as the rows of a click model, and a model that is loaded once."""

import datetime
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import halfstep

ROWS = 1500


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    price = rng.lognormal(3, 1, ROWS).round(3)
    return pd.DataFrame(
        {
            "user": [f"user {number}" for number in rng.integers(30, size=ROWS)],
            "shop_id": np.where(rng.random(ROWS) < 0.1, np.nan, rng.integers(9, size=ROWS)),
            "size": pd.Categorical(rng.choice(["S", "M", None], ROWS)),
            "price": price,
            "share": rng.random(ROWS, np.float32),
            "is_new": rng.random(ROWS) < 0.5,
            "when": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(10**6, size=ROWS), "s"),
            "click": (rng.logistic(size=ROWS) < np.log(price) - 3).astype(int),
        }
    )


@pytest.fixture(scope="module")
def model(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("frames") / "model"
    halfstep.train(frame, path, epochs=2)
    return path


def in_each_form(frame, folder):
    frame.astype({"shop_id": "Int64"}).assign(is_new=np.where(frame.is_new, "true", "false")).to_csv(
        folder / "rows.csv", index=False
    )
    frame.to_parquet(folder / "rows.parquet")
    pl.from_pandas(frame).write_parquet(folder / "polars.parquet")
    return [
        folder / "rows.csv",
        [str(folder / "rows.parquet")],
        folder / "polars.parquet",
        frame.set_index(frame.user),
        pl.from_pandas(frame),
        pa.Table.from_pandas(frame).to_reader(100),
        frame.to_dict("records"),
        {name: values.to_numpy() for name, values in frame.items()},
    ]


def test_every_form_of_the_rows_gives_one_model(frame, model, tmp_path):
    for rows in in_each_form(frame, tmp_path):
        halfstep.train(rows, tmp_path / "model", epochs=2)
        assert (tmp_path / "model").read_bytes() == model.read_bytes(), type(rows)


def test_every_form_of_the_rows_gives_one_score(frame, model, tmp_path):
    loaded = halfstep.Model.load(model)
    expected, prediction = loaded.predict(frame, report=True)
    assert prediction.auc > 0.65
    for rows in in_each_form(frame[frame.columns[::-1]].drop(columns="click"), tmp_path):
        assert np.array_equal(loaded.predict(rows), expected), type(rows)
    assert loaded.predict(frame[:0]).shape == (0,)


def test_pandas_needs_no_pyarrow_and_may_mix_types(frame, model, monkeypatch):
    expected = halfstep.predict(model, frame)
    mixed = frame.assign(shop_id=[own if own != 3 else "3" for own in frame.shop_id])
    assert np.array_equal(halfstep.predict(model, mixed), expected)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert np.array_equal(halfstep.predict(model, frame), expected)


def test_threads_score_single_rows_side_by_side(frame, model):
    loaded = halfstep.Model.load(model)
    with ThreadPoolExecutor(8) as pool:
        scores = np.concatenate(list(pool.map(loaded.predict, frame.to_dict("records"))))
    np.testing.assert_allclose(scores, loaded.predict(frame), atol=1e-6)


def test_lists_are_columns_of_several_values(tmp_path):
    rng = np.random.default_rng(0)
    tags = [[str(own) for own in rng.permutation(6)[: rng.integers(4)]] for _ in range(ROWS)]
    frame = pd.DataFrame({"tags": tags, "click": ["2" in own for own in tags]})
    halfstep.train(frame.assign(tags=["|".join(own) for own in tags]), tmp_path / "joined", multi="tags")
    for rows in (frame, frame.to_dict("records")):
        assert halfstep.train(rows, tmp_path / "model").auc == 1
        assert (tmp_path / "model").read_bytes() == (tmp_path / "joined").read_bytes()
    model = halfstep.Model.load(tmp_path / "model")
    assert model.predict({"tags": {"5", "2"}}) > 0.5 > model.predict([{"tags": []}])
    names, vectors = model.embeddings("tags")
    assert sorted(names) == list("012345") and vectors.shape == (6, 16)


def test_bad_rows_are_named(frame, model, tmp_path):
    row = frame.iloc[0].to_dict()
    for rows, error, message in [
        (frame.drop(columns="user"), ValueError, 'the frame: it lacks the column "user"'),
        ([row, {**row, "price": "dear"}], ValueError, 'in row 2, "dear" is not a number'),
        ({**row, "user": object()}, TypeError, "the type object"),
        ({**row, "user": [["a"]]}, ValueError, "no list of lists"),
        ({"user": ["a"], "price": [1, 2]}, ValueError, "the same length"),
        (frame.assign(user=[{"a": 1}] * ROWS), ValueError, "has the type Struct"),
        (datetime.date.today(), TypeError, "not date"),
        ([], ValueError, "no rows"),
    ]:
        with pytest.raises(error, match=message):
            halfstep.predict(model, rows)
    with pytest.raises(ValueError, match=r'in row 1, the weight "-1" is negative'):
        halfstep.train(frame.assign(w=-1), tmp_path / "model", weight="w")
