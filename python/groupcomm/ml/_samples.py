"""A fit's arguments: checked on each task, and then against the other tasks'."""

import contextlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, get_tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import validate_data

from .._errors import InvalidError
from ._fitters import Fitters, fitters

# What all tasks that have rows must agree on.
_ALIKE = ("the number of features", "the features' names", "the targets' shape", "sparseness")


def _read_weights(given: Any, rows: int) -> np.ndarray:
    if given is None or np.isscalar(given):
        given = np.full(rows, 1 if given is None else given)
    weights = check_array(
        given,
        ensure_2d=False,
        dtype=np.float64,
        ensure_min_samples=0,
        ensure_non_negative=len(np.asarray(given)) > 0,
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
        shares = tasks.exchange(lambda: self._read(X, y, weights))
        filled = {rank: share for rank, share in enumerate(shares) if share["rows"]}
        if not filled:
            raise InvalidError("no task has any rows")
        for name in shares[0]["settings"]:
            _compare(name, {rank: each["settings"].get(name) for rank, each in enumerate(shares)})
        for place, what in enumerate(_ALIKE):
            _compare(what, {rank: share["layout"][place] for rank, share in filled.items()})
        if not any(share["weighs"] for share in shares):
            raise InvalidError("every sample weight is zero, but at least one must be non-zero")
        self.dtype = np.float32 if all(each["single"] for each in filled.values()) else np.float64
        self.total_rows = sum(share["rows"] for share in shares)
        if not len(self.y):
            self._adopt(*next(iter(filled.values()))["layout"][:3])
        if is_classifier(model):
            self._number_classes([share["classes"] for share in filled.values()])

    def _read(self, X: Any, y: Any, weights: Any) -> dict[str, Any]:
        model: Any = self._model
        model._validate_params()
        model._refuse_unsupported()
        X, y = validate_data(
            model,
            X,
            y,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            multi_output=get_tags(model).target_tags.multi_output,
            y_numeric=not is_classifier(model),
            ensure_min_samples=0 if self.fitters.group else 1,
        )
        if sparse.issparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        y = y.toarray() if sparse.issparse(y) else y
        self.X, self.y, self.weights = X, y, _read_weights(weights, len(y))
        classes = None
        if not is_classifier(model):
            self.y = y.astype(np.float64, copy=False)
        elif len(y):
            check_classification_targets(y)
            self.classes, self.y = np.unique(y, return_inverse=True)
            classes = self.classes.tolist(), self.classes.dtype.str
        names = list(getattr(model, "feature_names_in_", []))
        return {
            "rows": len(y),
            "weighs": bool(self.weights.any()),
            "single": bool(X.dtype == np.float32),
            "layout": [X.shape[1], names, list(y.shape[1:]), sparse.issparse(X)],
            "classes": classes,
            "settings": _settings(model) if self.fitters.group else {},
        }

    def _adopt(self, features: int, names: list[str], targets: list[int]) -> None:
        """A task without rows takes their layout from the others."""
        model: Any = self._model
        self.X, self.y = np.zeros((0, features)), np.zeros((0, *targets))
        model.n_features_in_ = features
        vars(model).pop("feature_names_in_", None)
        if names:
            model.feature_names_in_ = np.array(names, object)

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


@contextlib.contextmanager
def fitting(model: BaseEstimator, X: Any, y: Any, weights: Any) -> Iterator[Samples]:
    """Surrounds a fit. If that fails, the model is as it was."""
    before = dict(vars(model))
    try:
        with fitters() as tasks:
            yield Samples(tasks, model, X, y, weights)
    except BaseException:
        vars(model).clear()
        vars(model).update(before)
        raise
