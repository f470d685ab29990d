"""A fit's arguments: checked on each task, and then against the other tasks'."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, get_tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import validate_data

from .._errors import InvalidError
from ._fitters import Fitters, fit_together

_FEATURES, _NAMES = "the number of features", "the features' names"
_TARGETS = "the targets' shape"


def _read_weights(given: Any, rows: int) -> np.ndarray:
    if given is None:
        return np.ones(rows)
    if np.isscalar(given):
        given = np.full(rows, given)
    weights = check_array(
        given,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows")
    return weights


def _settings(model: BaseEstimator) -> dict[str, object]:
    """The model's class and parameters, as JSON that is equal where their values are."""
    found: dict[str, object] = {"the kind of model": type(model).__name__}
    for name, value in model.get_params().items():
        if isinstance(value, dict):
            found[name] = sorted([str(key), float(each)] for key, each in value.items())
        elif name == "cv":  # A task's splits are of its own rows.
            found[name] = int(value) if isinstance(value, Integral) else value is None
        elif name not in ("random_state", "verbose", "n_jobs", "precompute"):
            found[name] = np.asarray(value).tolist()
    return found


def _compare(what: str, by_rank: dict[int, object]) -> None:
    (first, expected), *others = by_rank.items()
    for rank, found in others:
        if found != expected:
            raise InvalidError(
                f"tasks differ in {what}: rank {first} has {expected}, and rank {rank} has {found}"
            )


def is_empty(rows: Any) -> bool:
    """Whether it has no rows. What is no array at all is left for scikit-learn to refuse."""
    return getattr(rows, "shape", ())[:1] == (0,) or (isinstance(rows, list | tuple) and not rows)


def meet(tasks: Fitters, model: Any, read: Callable[[], dict[str, Any] | None]) -> list[Any]:
    """What `read` gives on the tasks that have rows, whose entries "alike" must agree.

    It validates this task's rows, or returns None if there are none. The model then takes its
    features from the others.
    """

    def describe() -> tuple[dict[str, object], dict[str, Any] | None]:
        model._validate_params()
        if share := read():
            share["alike"][_FEATURES] = model.n_features_in_
            share["alike"][_NAMES] = list(getattr(model, "feature_names_in_", []))
        return _settings(model) if tasks.group else {}, share

    settings, shares = zip(*tasks.exchange(describe), strict=True)
    filled = {rank: share for rank, share in enumerate(shares) if share}
    if not filled:
        raise InvalidError("no task has any rows")
    for name in settings[0]:
        _compare(name, {rank: each.get(name) for rank, each in enumerate(settings)})
    for what in (alike := next(iter(filled.values()))["alike"]):
        _compare(what, {rank: share["alike"][what] for rank, share in filled.items()})
    model.n_features_in_ = alike[_FEATURES]
    vars(model).pop("feature_names_in_", None)
    if alike[_NAMES]:
        model.feature_names_in_ = np.array(alike[_NAMES], object)
    return list(filled.values())


class Samples:
    """This task's rows, and what is known of all tasks'."""

    X: Any
    """Dense, or CSR with no duplicates."""
    y: np.ndarray
    """For a classifier, places in `classes`."""
    weights: np.ndarray
    classes: np.ndarray
    """Those of all tasks, ascending."""
    total_rows: int
    dtype: type
    """The one for coefficients."""

    def __init__(self, tasks: Fitters, model: BaseEstimator, X: Any, y: Any, weights: Any) -> None:
        self.fitters = tasks
        self._model = model
        self.y = np.zeros(0)
        shares = meet(tasks, model, lambda: self._read(X, y, weights))
        if not any(share["weighs"] for share in shares):
            raise InvalidError("every sample weight is zero, but at least one must be non-zero")
        self.dtype = np.float32 if all(share["single"] for share in shares) else np.float64
        self.total_rows = sum(share["rows"] for share in shares)
        if not len(self.y):
            alike = shares[0]["alike"]
            self.X, self.y = np.zeros((0, alike[_FEATURES])), np.zeros((0, *alike[_TARGETS]))
            self.weights = np.zeros(0)
        if is_classifier(model):
            self._number_classes([share["classes"] for share in shares])

    def _read(self, X: Any, y: Any, weights: Any) -> dict[str, Any] | None:
        model: Any = self._model
        model._refuse_unsupported()
        if self.fitters.group and is_empty(X) and is_empty(y):
            return None
        X, y = validate_data(
            model,
            X,
            y,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            multi_output=get_tags(model).target_tags.multi_output,
            y_numeric=not is_classifier(model),
        )
        if sparse.issparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        y = y.toarray() if sparse.issparse(y) else y
        self.X, self.y, self.weights = X, y, _read_weights(weights, len(y))
        classes = None
        if not is_classifier(model):
            self.y = y.astype(np.float64, copy=False)
        else:
            check_classification_targets(y)
            self.classes, self.y = np.unique(y, return_inverse=True)
            classes = self.classes.tolist(), self.classes.dtype.str
        return {
            "rows": len(y),
            "weighs": bool(self.weights.any()),
            "single": bool(X.dtype == np.float32),
            "alike": {_TARGETS: list(y.shape[1:]), "sparseness": sparse.issparse(X)},
            "classes": classes,
        }

    def _number_classes(self, lists: list[tuple[list[Any], str]]) -> None:
        if not self.fitters.group:
            return
        arrays = [np.array(*each) for each in lists]
        unique_labels(*arrays)  # It refuses a mixture of strings and numbers.
        classes = np.unique(np.concatenate(arrays))
        self.y = classes.searchsorted(self.classes)[self.y] if len(self.y) else np.zeros(0, int)
        self.classes = classes

    def earlier_solution(self, outputs: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The coefficients and intercepts for a warm start, with a row for each output."""
        model: Any = self._model
        if not model.warm_start:
            return None
        coef = getattr(model, "coef_", None)
        # A task that has just joined has no model, and then nobody starts from one.
        shapes = self.fitters.exchange(lambda: None if coef is None else list(coef.shape))
        if coef is None or None in shapes:
            return None
        wanted = [outputs, self.X.shape[1]]
        for shape in shapes:
            if [1, *shape][-2:] != wanted:
                raise InvalidError(f"warm_start needs a coef_ of the shape {wanted}, not {shape}")
        coef = coef.toarray() if sparse.issparse(coef) else coef
        return coef.reshape(wanted), np.broadcast_to(model.intercept_, outputs)


def fit(model: Any, X: Any, y: Any, weights: Any) -> Any:
    fit_together(model, lambda tasks: model._fit_samples(Samples(tasks, model, X, y, weights)))
    return model
