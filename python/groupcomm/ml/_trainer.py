"""The C trainer, on one task's share of the rows."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .. import _abi, _ml
from ._samples import Samples

LOGISTIC, SQUARED, SOFTMAX, SQUARED_HINGE = range(4)
_FREE_INTERCEPT = 1
_LABELS_ARE_CLASSES = 1
_TYPES = {name: getattr(_abi, name.upper()) for name in ("float32", "float64", "int32", "int64")}


class Solution(NamedTuple):
    coef: np.ndarray
    """A row for each output."""
    intercept: np.ndarray
    classes: np.ndarray
    """Those that the rows have, ascending."""
    iterations: int = 0
    gap: float = 0
    """It bounds how far the objective is above its least."""


def _packed(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    return np.require(array, dtype, ["C", "ALIGNED"])


class _Address(int):
    """It keeps its array alive, since after a second interrupt a call outlasts its caller."""

    array: np.ndarray | None


def _address(array: np.ndarray | None) -> int:
    address = _Address(0 if array is None else array.ctypes.data)
    address.array = array
    return address


def _warn(how_many: str, iterations: int) -> None:
    text = f"{how_many} did not converge within max_iter={iterations}: raise that, or tol"
    warnings.warn(text, ConvergenceWarning, stacklevel=2)


@dataclass(frozen=True)
class Problem:
    """To minimise the weighted mean loss, plus a strength times
    l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2.

    Classes are numbered from 0, and with two the scores are those of class 1.
    """

    samples: Samples
    labels: np.ndarray
    weights: np.ndarray
    loss: int
    l1_ratio: float
    tolerance: float
    iterations: int
    intercept: bool
    penalises_intercept: bool = False

    def _run(self, strength: float, folds: int, path: np.ndarray | None, start: Any) -> Any:
        X = self.samples.X
        labels, weights = (_packed(a, np.float64) for a in (self.labels, self.weights))
        starts = columns = None
        if isinstance(X, np.ndarray):
            values = _packed(X)
        else:
            index = np.promote_types(X.indptr.dtype, X.indices.dtype)
            starts, columns = (_packed(a, index) for a in (X.indptr, X.indices))
            values = _packed(X.data)
        rows = (
            *X.shape,
            *map(_address, (values, starts, columns, labels)),
            0 if (weights == 1).all() else _address(weights),
            _TYPES[values.dtype.name],
            0 if starts is None else _TYPES[starts.dtype.name],
            0 if self.loss == SQUARED else _LABELS_ARE_CLASSES,
        )
        free = _FREE_INTERCEPT if self.intercept and not self.penalises_intercept else 0
        options = (
            *(self.loss, strength, self.l1_ratio, self.tolerance, int(self.iterations)),
            *(self.intercept, free, int(folds), _address(path), 0 if path is None else len(path)),
        )
        return self.samples.fitters.run(_ml.fit_linear, rows, options, start)

    def solve(self, strength: float, start: Solution | None = None) -> Solution:
        features, described = self.samples.X.shape[1], None
        if start:
            table = np.vstack([start.coef.T, start.intercept] if self.intercept else [start.coef.T])
            table = np.ascontiguousarray(table, np.float64)
            order = {SOFTMAX: start.classes, SQUARED: []}.get(self.loss, [1, 0])
            known = np.array(order, np.float64)
            described = features, table.shape[1], _address(table), _address(known), len(known)
        weights, labels, iterations, objective, gap, unfinished = self._run(
            strength, 0, None, described
        )
        if unfinished:
            _warn("the fit", self.iterations)
        table = np.frombuffer(weights).reshape(features + bool(self.intercept), -1).T
        classes = np.frombuffer(labels)
        if self.loss == SOFTMAX:
            table = table[classes.argsort()]
        coef = table[:, :features].copy()
        intercept = table[:, features].copy() if self.intercept else np.zeros(len(table))
        return Solution(coef, intercept, np.sort(classes), iterations, gap * objective)

    def validate(self, path: np.ndarray, folds: int) -> np.ndarray:
        """The held-out accuracy, or mean squared error, by fold and descending strength."""
        scores, unfinished = self._run(0, folds, path, None)
        if unfinished:
            _warn(f"{unfinished} fits of the cross-validation", self.iterations)
        return np.frombuffer(scores).reshape(folds, len(path))
