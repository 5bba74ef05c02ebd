import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import halfstep
from halfstep.sklearn import ClickClassifier, ClickRegressor

pytestmark = pytest.mark.filterwarnings("ignore:the model is worse")


def expected_failures(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows change the bins and the batches",
    }


@pytest.mark.filterwarnings("default")
@parametrize_with_checks([ClickClassifier(), ClickRegressor()], expected_failed_checks=expected_failures)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    users = rng.integers(20, size=3000)
    features = pd.DataFrame({"label": [f"u{own}" for own in users], "weight": rng.normal(size=3000)})
    return features, users % 4 - 1.5 + features.weight.to_numpy() / 2


def test_frames_of_each_library_give_one_classifier_with_its_own_classes(sales):
    features, logits = sales
    labels = np.where(logits > 0, "bought", "left")
    weights = np.arange(3000) % 3 + 1
    fitted = [
        ClickClassifier(epochs=3).fit(own, labels, weights)
        for own in (features, pl.from_pandas(features), pa.Table.from_pandas(features))
    ]
    assert fitted[0].score(features, labels) > 0.95 and list(fitted[0].classes_) == ["bought", "left"]
    assert fitted[0].feature_importances_[0] > fitted[0].feature_importances_[1] > 0
    assert len({own.model_.predict(features).tobytes() for own in fitted}) == 1


def test_a_regressor_is_cross_validated_pickled_and_saved(sales, tmp_path):
    features, targets = sales
    assert cross_val_score(ClickRegressor(epochs=5), features, targets, cv=2).min() > 0.95
    fitted = ClickRegressor(epochs=1).fit(features, targets)
    expected = fitted.predict(features)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(features), expected)
    fitted.save(tmp_path / "model")
    assert np.array_equal(halfstep.predict(tmp_path / "model", features), expected)
