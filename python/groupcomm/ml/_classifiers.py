"""scikit-learn's linear classifiers, with this library's trainer as their `fit`."""

import dataclasses
import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import linear_model, svm
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight

from .._errors import InvalidError
from ._samples import Samples, fit
from ._trainer import LOGISTIC, SOFTMAX, SQUARED_HINGE, Problem, Solution
from ._validation import Folds


class _Classes:
    """The classes that have any weight on any task, with their factors and weighted totals."""

    def __init__(self, samples: Samples, class_weight: Any) -> None:
        counts = np.bincount(samples.y, samples.weights, len(samples.classes))
        totals = samples.fitters.sum(counts)
        factors = np.zeros(len(totals))
        factors[totals > 0] = compute_class_weight(
            class_weight,
            classes=samples.classes[totals > 0],
            y=samples.classes[totals > 0],
            sample_weight=totals[totals > 0],
        )
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise InvalidError(f"class_weight must be finite and 0 or more, not {class_weight}")
        kept = factors > 0
        self.names, self.factors, self.totals = samples.classes[kept], factors[kept], totals[kept]
        if len(self.names) < 2:
            raise InvalidError(
                "a classifier needs samples of at least 2 classes, but the data has only "
                f"{len(self.names)} class with any weight: {self.names.tolist()}"
            )
        self.labels = np.maximum(kept.cumsum() - 1, 0)[samples.y]
        self.weights = samples.weights * kept[samples.y]

    def weigh(self, factors: np.ndarray) -> tuple[np.ndarray, float]:
        """Each row's weight under those factors for classes, and the sum over all tasks."""
        return self.weights * factors[self.labels], math.fsum(self.totals * factors)


def _refuse_scaling(model: Any) -> None:
    if model.fit_intercept and model.intercept_scaling != 1:
        raise InvalidError("groupcomm takes no intercept_scaling but 1")


def _keep(model: Any, samples: Samples, classes: _Classes, solutions: list[Solution]) -> None:
    model.classes_ = classes.names
    model.coef_ = np.vstack([each.coef for each in solutions]).astype(samples.dtype)
    model.intercept_ = np.hstack([each.intercept for each in solutions]).astype(samples.dtype)


class _Logistic(linear_model.LogisticRegression):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def _pose(self, samples: Samples, classes: _Classes, l1_ratio: float) -> tuple[Problem, float]:
        weights, total = classes.weigh(classes.factors)
        loss = LOGISTIC if len(classes.names) == 2 else SOFTMAX
        limits = self.tol**2, self.max_iter
        problem = Problem(
            samples, classes.labels, weights, loss, l1_ratio, *limits, self.fit_intercept
        )
        return problem, total

    def _keep(self, problem: Problem, classes: _Classes, solution: Solution) -> None:
        if problem.loss == SOFTMAX:  # Only their differences matter.
            solution.intercept[:] -= solution.intercept.mean()
        _keep(self, problem.samples, classes, [solution])
        self.n_iter_ = np.array([solution.iterations], np.int32)


class LogisticRegression(_Logistic):
    """`sklearn.linear_model.LogisticRegression`, fitted on the rows of all tasks.

    Every `solver` takes every penalty. Only "liblinear" makes a difference: as there, the penalty
    then covers the intercept.
    """

    def _refuse_unsupported(self) -> None:
        if self.solver == "liblinear":
            _refuse_scaling(self)
        if getattr(self, "penalty", "") == "elasticnet" and self.l1_ratio is None:
            raise InvalidError("the penalty elasticnet needs an l1_ratio")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimises C times the weighted sum of losses, plus the penalty."""
        return fit(self, X, y, sample_weight)

    def _fit_samples(self, samples: Samples) -> None:
        classes = _Classes(samples, self.class_weight)
        penalty = getattr(self, "penalty", "deprecated")
        ratios = {"l1": 1, "l2": 0, None: 0}
        problem, total = self._pose(samples, classes, ratios.get(penalty, self.l1_ratio or 0))
        if self.solver == "liblinear":
            if problem.loss == SOFTMAX:
                raise InvalidError(
                    "Only binary classification is supported by the solver liblinear"
                )
            problem = dataclasses.replace(problem, penalises_intercept=True)
        earlier = samples.earlier_solution(len(classes.names) if problem.loss == SOFTMAX else 1)
        start = earlier and Solution(*earlier, np.arange(len(classes.names)))
        strength = 0 if penalty is None else 1 / (self.C * total)
        self._keep(problem, classes, problem.solve(strength, start))


class LogisticRegressionCV(_Logistic):
    """Logistic regression with the C and l1_ratio of the best cross-validated accuracy.

    The parameters are those of scikit-learn's class. If `cv` is a number, each class's rows are
    dealt out to that many folds in turn. `scores_` is by fold, l1_ratio and C.
    """

    solver = "lbfgs"  # The base class's tags ask.
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "l1_ratios": ["array-like"],
        "fit_intercept": ["boolean"],
        "cv": ["cv_object"],
        "scoring": [StrOptions({"accuracy"}), None],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        scoring: str | None = "accuracy",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.scoring = scoring
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight

    def _refuse_unsupported(self) -> None:
        if not np.size(self.l1_ratios) or not np.size(self.Cs) or not np.min(self.Cs) > 0:
            raise InvalidError("l1_ratios and Cs must not be empty, and every C must be positive")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Follows the path of Cs in each fold, and then fits the best on all rows."""
        return fit(self, X, y, sample_weight)

    def _fit_samples(self, samples: Samples) -> None:
        classes, folds = _Classes(samples, self.class_weight), Folds(samples, self)
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else self.Cs
        self.Cs_, self.l1_ratios_ = (np.array(a, float).ravel() for a in (Cs, self.l1_ratios))
        problems, (total, *_) = zip(
            *(self._pose(samples, classes, ratio) for ratio in self.l1_ratios_), strict=True
        )
        scores = [folds.score(each, 1 / self.Cs_, of_sum=True) for each in problems]
        self.scores_ = np.stack(scores, 1)
        means = self.scores_.mean(0)
        ratio, best = np.unravel_index(means.argmax(), means.shape)
        self.C_, self.l1_ratio_ = float(self.Cs_[best]), float(self.l1_ratios_[ratio])
        self._keep(problems[ratio], classes, problems[ratio].solve(1 / (self.C_ * total)))


class LinearSVC(svm.LinearSVC):
    """`sklearn.svm.LinearSVC` with the squared hinge loss, fitted on the rows of all tasks."""

    def _refuse_unsupported(self) -> None:
        _refuse_scaling(self)
        if (self.loss, self.multi_class) != ("squared_hinge", "ovr"):
            raise InvalidError('groupcomm has only loss="squared_hinge" and multi_class="ovr"')

    def _solve(self, samples: Samples, classes: _Classes, positive: int) -> Solution:
        factors = classes.factors
        if len(factors) > 2:  # As in LIBLINEAR, a class's factor counts only in its own fit.
            factors = np.where(np.arange(len(factors)) == positive, factors, 1)
        weights, total = classes.weigh(factors)
        problem = Problem(
            *(samples, classes.labels == positive, weights, SQUARED_HINGE),
            l1_ratio=self.penalty == "l1",
            tolerance=self.tol**2,
            iterations=self.max_iter,
            intercept=self.fit_intercept,
            penalises_intercept=True,
        )
        return problem.solve(1 / (self.C * total))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits each class against the rest, or the second of two against the first."""
        return fit(self, X, y, sample_weight)

    def _fit_samples(self, samples: Samples) -> None:
        classes = _Classes(samples, self.class_weight)
        positives = range(len(classes.names) == 2, len(classes.names))
        solutions = [self._solve(samples, classes, positive) for positive in positives]
        _keep(self, samples, classes, solutions)
        self.n_iter_ = max(each.iterations for each in solutions)
