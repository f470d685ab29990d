"""scikit-learn's linear regressors, with this library's trainer as their `fit`."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted, validate_data

from .._errors import InvalidError
from ._samples import Samples, fit
from ._trainer import SQUARED, Problem, Solution
from ._validation import Folds

_RIDGE_ITERATIONS = 15000  # For a max_iter of None, as in scikit-learn's L-BFGS.
_DIRECT_GAP = 1e-18  # About nine digits of the coefficients.


def _refuse_positive(model: Any) -> None:
    if model.positive:
        raise InvalidError("groupcomm cannot keep coefficients positive")


def _targets(samples: Samples) -> np.ndarray:
    """A row for each target."""
    return np.atleast_2d(samples.y.T)


def _keep(model: Any, samples: Samples, solutions: list[Solution]) -> None:
    """In scikit-learn's shapes, which depend on y's."""
    coef: np.ndarray = np.vstack([each.coef for each in solutions]).astype(samples.dtype)
    intercept: np.ndarray = np.hstack([each.intercept for each in solutions]).astype(samples.dtype)
    model.coef_ = coef[0] if len(coef) == 1 else coef
    model.intercept_ = intercept[0] if samples.y.ndim == 1 else intercept
    if not model.fit_intercept:
        model.intercept_ = 0.0


def _pose_net(model: Any, samples: Samples, y: np.ndarray, l1_ratio: float) -> Problem:
    """The trainer's loss has no factor of a half, so its strength is twice alpha."""
    limits = model.tol**2, model.max_iter
    return Problem(samples, y, samples.weights, SQUARED, l1_ratio, *limits, model.fit_intercept)


def _keep_net(model: Any, samples: Samples, solutions: list[Solution]) -> None:
    _keep(model, samples, solutions)
    iterations, gaps = [each.iterations for each in solutions], [each.gap / 2 for each in solutions]
    model.n_iter_ = iterations if len(solutions) > 1 else iterations[0]
    model.dual_gap_ = np.array(gaps) if len(solutions) > 1 else gaps[0]


class Ridge(linear_model.Ridge):
    """`sklearn.linear_model.Ridge`, fitted on the rows of all tasks.

    Where scikit-learn's `solver` would be a direct one, this ignores `tol` as that does.
    """

    _refuse_unsupported = _refuse_positive

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimises the weighted sum of squared errors, plus alpha |w|^2, for each target."""
        return fit(self, X, y, sample_weight)

    def _fit_samples(self, samples: Samples) -> None:
        targets, total = _targets(samples), samples.fitters.sum(samples.weights.sum())
        if np.size(self.alpha) not in (1, len(targets)):
            raise InvalidError(f"there are {len(targets)} targets, but alpha is {self.alpha}")
        alphas = np.broadcast_to(np.ravel(self.alpha), len(targets))
        tolerance = _DIRECT_GAP if self.solver in ("auto", "cholesky", "svd") else self.tol**2
        rest = SQUARED, 0, tolerance, self.max_iter or _RIDGE_ITERATIONS, self.fit_intercept
        solutions = [
            Problem(samples, target, samples.weights, *rest).solve(2 * alpha / total)
            for target, alpha in zip(targets, alphas, strict=True)
        ]
        _keep(self, samples, solutions)
        self.n_iter_ = np.array([each.iterations for each in solutions])
        self.solver_ = "lbfgs"


class _Net:
    _refuse_unsupported = _refuse_positive

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
        """Minimises half the mean squared error, plus the penalty. It always checks its input."""
        return fit(self, X, y, sample_weight)

    def _fit_samples(self: Any, samples: Samples) -> None:
        targets, solutions = _targets(samples), []
        earlier = samples.earlier_solution(len(targets))
        for place, target in enumerate(targets):
            start = earlier and Solution(earlier[0][[place]], earlier[1][[place]], np.zeros(0))
            problem = _pose_net(self, samples, target, self.l1_ratio)
            solutions.append(problem.solve(2 * self.alpha, start))
        _keep_net(self, samples, solutions)


class ElasticNet(_Net, linear_model.ElasticNet):
    """`sklearn.linear_model.ElasticNet`, fitted on the rows of all tasks."""


class Lasso(_Net, linear_model.Lasso):
    """`sklearn.linear_model.Lasso`, fitted on the rows of all tasks."""


class ElasticNetCV(RegressorMixin, BaseEstimator):
    """The elastic net with the alpha and l1_ratio of the least cross-validated squared error.

    The parameters are those of scikit-learn's class. If `cv` is a number, the rows of all tasks are
    dealt out to that many folds in turn.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), "array-like"],
        "eps": [Interval(Real, 0, None, closed="neither")],
        "alphas": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "fit_intercept": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "cv": ["cv_object"],
    }

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _refuse_unsupported(self) -> None:
        if not np.size(self.l1_ratio) or not np.size(self.alphas):
            raise InvalidError("l1_ratio and alphas must not be empty")
        if isinstance(self.alphas, Integral) and np.min(self.l1_ratio) <= 0:
            raise InvalidError("with an l1_ratio of 0, list the alphas")

    def _grids(self, samples: Samples, ratios: np.ndarray) -> np.ndarray:
        """For each ratio, the alphas down from the least that makes every coefficient zero."""
        if not isinstance(self.alphas, Integral):
            return np.tile(-np.sort(-np.array(self.alphas, float).ravel()), (len(ratios), 1))
        weights, y = samples.weights, samples.y
        total, weighted = samples.fitters.sum([weights.sum(), weights @ y])
        residuals = y - weighted / total if self.fit_intercept else y
        slope = np.abs(samples.fitters.sum(samples.X.T @ (weights * residuals))).max() / total
        largest = np.maximum(slope / ratios, np.finfo(float).resolution)
        return np.geomspace(largest, largest * self.eps, int(self.alphas), axis=1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Follows the path of alphas in each fold, and then fits the best on all rows."""
        return fit(self, X, y, sample_weight)

    def _fit_samples(self, samples: Samples) -> None:
        ratios = np.array(self.l1_ratio, float).ravel()
        folds, grids = Folds(samples, self), self._grids(samples, ratios)
        problems = [_pose_net(self, samples, samples.y, ratio) for ratio in ratios]
        paths = zip(problems, 2 * grids, strict=True)
        errors = np.stack([folds.score(*path, of_sum=False).T for path in paths])
        ratio, best = np.unravel_index(errors.mean(2).argmin(), grids.shape)
        self.alpha_, self.l1_ratio_ = float(grids[ratio, best]), float(ratios[ratio])
        self.mse_path_ = errors if len(ratios) > 1 else errors[0]
        several = len(ratios) > 1 and isinstance(self.alphas, Integral)
        self.alphas_ = grids if several else grids[0]
        _keep_net(self, samples, [problems[ratio].solve(2 * self.alpha_)])

    def predict(self, X: Any) -> np.ndarray:
        """A value for each row."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=["csr", "csc", "coo"], reset=False)
        return X @ self.coef_ + self.intercept_
