import gzip
import subprocess
import sys
import warnings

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
    assert "category" in training.columns[0]["encodings"] and training.columns[1]["kind"] == "number"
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


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("y,ad\n" + "0,a\n1,b\n" * 200)
    return path


def test_a_checkpoint_is_discarded_only_after_a_warning(tmp_path, data):
    checkpoint = tmp_path / "model.checkpoint"
    checkpoint.write_text("earlier")
    with warnings.catch_warnings(), pytest.raises(RuntimeWarning, match="discard"):
        warnings.simplefilter("error")
        halfstep.train(data, tmp_path / "model", epochs=1)
    assert checkpoint.read_text() == "earlier" and not (tmp_path / "model").exists()

    with pytest.warns(RuntimeWarning, match="discard") as heard:
        halfstep.train(data, tmp_path / "model", epochs=1)
    assert heard[0].filename == __file__ and not checkpoint.exists()


def test_a_model_that_is_worse_than_the_base_rate_is_saved_with_a_warning(tmp_path, data):
    (tmp_path / "valid.csv").write_text("y,ad\n" + "1,a\n0,b\n" * 20)
    with pytest.warns(RuntimeWarning, match="worse than"):
        halfstep.train(data, tmp_path / "model", valid=tmp_path / "valid.csv", epochs=1)
    assert len(halfstep.predict(tmp_path / "model", data)) == 400


def test_the_checkpoint_may_not_replace_the_data(tmp_path, data):
    rows = data.rename(tmp_path / "model.checkpoint")
    with pytest.raises(ValueError, match="would replace"):
        halfstep.train(rows, tmp_path / "model")
    assert rows.exists()


# The limit rises until the call succeeds. A small run first starts the pool's threads.
UNDER_A_RISING_LIMIT = """
import halfstep, itertools, resource
halfstep.train("data.csv", "small", epochs=1, threads={threads})
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for refusals in itertools.count():
    resource.setrlimit(resource.RLIMIT_AS, (used + (refusals + 1) * 1_500_000, resource.RLIM_INFINITY))
    try:
        {call}
        break
    except ValueError as error:
        assert "memory" in str(error) or "thread" in str(error), error
print(refusals)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("threads", [1, 2])
def test_near_a_memory_limit_a_call_fails_and_the_process_lives(tmp_path, data, threads):
    rows = "".join(f"{row % 2},u{row // 2},{row}.5\n" for row in range(200_000))
    (tmp_path / "large.csv").write_text("y,user,price\n" + rows)
    for call in [
        f"halfstep.train('large.csv', 'model', arch='fm', epochs=1, holdout=0, threads={threads})",
        f"halfstep.predict('model', 'large.csv', threads={threads})",
    ]:
        code = UNDER_A_RISING_LIMIT.format(call=call, threads=threads)
        done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and int(done.stdout) > 0, done.stderr


def test_the_positive_class_and_the_reading_of_a_file_can_be_given(tmp_path):
    data, new, model = tmp_path / "data.csv", tmp_path / "new.csv", tmp_path / "model"
    data.write_text("".join(f"{day % 2};{day % 12 + 1:02}/03/2024;{day},125\n" for day in range(1, 200)))
    training = halfstep.train(data, model, label=1, positive=0, dates="dmy", decimal="comma", epochs=1)
    assert [column["encodings"] for column in training.columns] == [["time", "weekday"], ["number"]]

    new.write_text("day,price\n2024-03-02,1.125\n")
    scores, prediction = halfstep.predict(model, new, header=True, decimal="point", report=True)
    assert prediction.positive == "0"
    assert scores[0] == halfstep.predict(model, data, decimal="comma")[0]
