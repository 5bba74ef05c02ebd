"""Click models as estimators of scikit-learn. `halfstep.sklearn` offers them."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ._clicks import Columns, Dates, Decimal, train
from ._data import Path as AnyPath
from ._data import columns_of, is_of_pandas
from ._model import Model
from ._sample_weights import checked_weights

if TYPE_CHECKING:
    from typing_extensions import Self


# scikit-learn compares, hashes and prints estimators in its own way.
@dataclass(kw_only=True, eq=False, repr=False)
class _ClickEstimator(BaseEstimator):  # type: ignore[misc]
    decimal: Decimal | None = None
    dates: Dates | None = None
    categorical: Columns = ()
    numeric: Columns = ()
    multi: Columns = ()
    drop: Columns = ()
    max_categories: int | None = None
    holdout: float | None = None
    holdout_by: str | int | None = None
    init: AnyPath | None = None
    arch: Literal["fm", "deepfm", "dlrm"] | None = None
    pairs: bool | None = None
    table: Literal["f16", "bf16", "f32"] | None = None
    dim: int | None = None
    batch: int | None = None
    lr: float | None = None
    l2: float | None = None
    seed: int | None = None
    epochs: int | None = None
    patience: int | None = None
    threads: int | None = None
    device: str = "cpu"

    @property
    def model_(self) -> Model:
        """The trained model, which gives embeddings and exports itself."""
        check_is_fitted(self)
        return self._trained.model

    def save(self, path: AnyPath) -> None:
        """Write the model's file, for `halfstep predict`, `Model.load` or `init`."""
        check_is_fitted(self)
        Path(path).write_bytes(self._trained.content)

    def _fit(self, X: Any, labels: NDArray[Any], weights: NDArray[Any] | None, **options: Any) -> None:
        features = self._checked(X, reset=True)
        check_consistent_length(features, labels, weights)
        names = (
            list(map(str, getattr(features, "column_names", None) or features.columns))
            if _is_frame(features)
            else []
        )
        options["label"] = _unused("label", names)
        added = {options["label"]: labels}
        if weights is not None:
            options["weight"] = _unused("weight", names)
            added[options["weight"]] = weights
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model")
            self.report_ = train(_with_columns(features, added), path, **options, **self.get_params())
            self._trained = _Trained(path.read_bytes(), Model.load(path))
        importance = {column["name"]: column["importance"] for column in self.report_.columns}
        names = names or [f"x{number}" for number in range(self.n_features_in_)]
        self.feature_importances_ = np.array([importance.get(name.strip(), 0.0) for name in names])

    def _score(self, X: Any) -> NDArray[np.float64]:
        model = self.model_
        features = self._checked(X, reset=False)
        scores = model.predict(
            features, self.threads, decimal=self.decimal, dates=self.dates, device=self.device
        )
        return scores.astype(np.float64)

    def _checked(self, X: Any, reset: bool) -> Any:
        """A frame as it is, and anything else as an array."""
        return validate_data(
            self, X, reset=reset, skip_check_array=_is_frame(X), dtype=None, ensure_all_finite=False
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class ClickClassifier(ClassifierMixin, _ClickEstimator):  # type: ignore[misc]
    """A click model for two classes. The arguments are the options of `halfstep.train`.

    X may be a frame with categories, text, times and missing values as they are.

    Attributes:
        classes_, feature_importances_: as in scikit-learn.
        report_: what `halfstep.train` returned.
        model_: the `halfstep.Model`, whose scores are the probability of `classes_[1]`.
    """

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> "Self":
        """Train on the rows of X. Some are held out, to tell when to stop."""
        labels = _targets(y, None)
        check_classification_targets(labels)
        classes, numbers = np.unique(labels, return_inverse=True)
        if len(classes) > 2:
            raise ValueError(f"Only binary classification is supported, and y has {len(classes)} classes")
        weights = checked_weights(sample_weight, len(labels))
        if len(np.unique(numbers if weights is None else numbers[weights > 0])) < 2:
            raise ValueError("the rows have only one class, and training needs two")
        self._fit(X, numbers, weights)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each of `classes_`, for each row of X."""
        scores = self._score(X)
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Any) -> NDArray[Any]:
        """The likelier class of each row of X."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class ClickRegressor(RegressorMixin, _ClickEstimator):  # type: ignore[misc]
    """A click model for a number, such as a rating. Its arguments and attributes are `ClickClassifier`'s."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> "Self":
        """Train on the rows of X. Some are held out, to tell when to stop."""
        targets = _targets(y, np.float64)
        if len(targets) == 1:
            raise ValueError("one sample is too few to train on")
        self._fit(X, targets, checked_weights(sample_weight, len(targets)), task="regression")
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The expected target of each row of X."""
        return self._score(X)


@dataclass(frozen=True)
class _Trained:
    """A model with the bytes of its file, which are what is pickled."""

    content: bytes
    model: Model

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        return _restored, (self.content,)


def _restored(content: bytes) -> _Trained:
    """Pickles name this function, so it keeps its name and its module."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.write_bytes(content)
        return _Trained(content, Model.load(path))


def _targets(y: ArrayLike | None, dtype: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("a click model requires y to be passed, but the target y is None")
    return np.asarray(column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True))


def _is_frame(X: Any) -> bool:
    return is_of_pandas(X) or hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")


def _unused(name: str, names: list[str]) -> str:
    taken = {own.strip().lower() for own in names}
    while name in taken:
        name += "_"
    return name


def _with_columns(features: Any, added: Mapping[str, NDArray[Any]]) -> Any:
    """The features with more columns after their own, in a frame of their library."""
    if is_of_pandas(features):
        return features.assign(**added)
    if hasattr(features, "with_columns"):
        return features.with_columns(**added)
    if hasattr(features, "append_column"):
        for name, values in added.items():
            features = features.append_column(name, [values])
        return features
    return {**dict(columns_of(features)), **added}
