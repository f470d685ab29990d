"""scikit-learn's StandardScaler, which would otherwise scale each task's rows differently."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import preprocessing
from sklearn.utils import Tags

from ._fitters import Fitters, fit_together
from ._samples import is_empty, meet


def _moments(scaler: Any) -> np.ndarray:
    """Each feature's weight, mean and variance, as three rows. What is not known is 0."""
    moments = np.zeros((3, scaler.n_features_in_))
    for row, name in zip(moments, ("n_samples_seen_", "mean_", "var_"), strict=True):
        if getattr(scaler, name, None) is not None:
            row[:] = getattr(scaler, name)
    return np.where(moments[0] > 0, moments, 0)


def _pool(moments: np.ndarray, total: Callable[[Any], np.ndarray]) -> np.ndarray:
    """The moments of all the parts that `total` sums over."""
    weights, means, variances = moments
    weight = total(weights)
    shares = weights / np.where(weight > 0, weight, 1)
    mean = total(shares * means)
    return np.array([weight, mean, total(shares * (variances + (means - mean) ** 2))])


class StandardScaler(preprocessing.StandardScaler):
    """`sklearn.preprocessing.StandardScaler`, with the mean and variance of all tasks' rows."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forgets earlier rows, and takes these."""
        fit_together(self, lambda tasks: self._take(tasks, X, sample_weight, afresh=True))
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adds every task's batch to the rows seen so far."""
        fit_together(self, lambda tasks: self._take(tasks, X, sample_weight, afresh=False))
        return self

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """As scikit-learn's, but a task may have no rows."""
        if is_empty(X) and hasattr(self, "scale_"):
            return np.zeros((0, self.n_features_in_))
        return super().transform(X, copy)

    def _take(self, tasks: Fitters, X: Any, weights: Any, afresh: bool) -> None:
        if afresh:
            self._reset()
        if not tasks.group:
            super().partial_fit(X, None, weights)
            return
        earlier = _moments(self) if hasattr(self, "scale_") else None

        def read() -> dict[str, Any] | None:
            if is_empty(X):
                return None
            if earlier is not None:
                preprocessing.StandardScaler.transform(self, X, True)  # It checks the features.
            self._reset()
            preprocessing.StandardScaler.partial_fit(self, X, None, weights)
            return {"alike": {"the rows seen so far": 0 if earlier is None else earlier[0].max()}}

        meet(tasks, self, read)
        moments = _pool(_moments(self) * (not is_empty(X)), tasks.sum)
        if earlier is not None:
            moments = _pool(np.stack([earlier, moments], 1), lambda parts: parts.sum(0))
        self._keep(moments)

    def _keep(self, moments: np.ndarray) -> None:
        weight = moments[0]
        mean, variance = np.where(weight > 0, moments[1:], np.nan)
        # A feature is constant if rounding alone could have given it that much variance.
        rounding = weight * np.finfo(float).eps
        constant = variance <= rounding * variance + (rounding * mean) ** 2
        self.n_samples_seen_ = weight if np.ptp(weight) else weight[0]
        self.mean_ = mean if self.with_mean or self.with_std else None
        self.var_ = variance if self.with_std else None
        self.scale_ = np.where(constant, 1, np.sqrt(variance)) if self.with_std else None
