"""Cross-validation over a path of strengths."""

import dataclasses
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv

from .._errors import InvalidError
from ._samples import Samples
from ._trainer import LOGISTIC, SQUARED, Problem, Solution


def _merits(problem: Problem, solution: Solution, rows: np.ndarray) -> np.ndarray:
    """Each row's squared error, or whether its class is right."""
    scores, labels = problem.samples.X[rows] @ solution.coef.T + solution.intercept, problem.labels
    if problem.loss == SQUARED:
        return (scores[:, 0] - labels[rows]) ** 2
    if problem.loss == LOGISTIC:
        return (scores[:, 0] > 0) == labels[rows]
    return solution.classes[scores.argmax(1)] == labels[rows]


class Folds:
    """A number of folds, which the trainer deals out, or a splitter's for this task's own rows."""

    def __init__(self, samples: Samples, model: Any) -> None:
        self._splits: list[tuple[np.ndarray, np.ndarray]] | None = None
        if model.cv is None or isinstance(model.cv, Integral):
            self._count = int(model.cv or 5)
            if samples.total_rows < self._count:
                raise InvalidError(f"n_samples={samples.total_rows} is below cv={self._count}")
            return

        def split() -> int | None:
            if not len(samples.y):
                return None
            splitter = check_cv(model.cv, samples.y, classifier=is_classifier(model))
            places = np.arange(len(samples.y))
            self._splits = [(places[a], places[b]) for a, b in splitter.split(samples.X, samples.y)]
            return len(self._splits)

        counts = set(samples.fitters.exchange(split)) - {None}
        if len(counts) > 1 or 0 in counts:
            raise InvalidError(f"cv must give all tasks one number of splits, not {sorted(counts)}")
        self._splits = self._splits or [(np.zeros(0, int),) * 2] * counts.pop()

    def score(self, problem: Problem, strengths: np.ndarray, of_sum: bool) -> np.ndarray:
        """The held-out accuracy, or mean squared error, for each fold and each strength.

        With `of_sum` the strengths are beside the sum of losses, as 1 / C is, and not their mean.
        """
        path, places = np.unique(-strengths, return_inverse=True)
        if self._splits is not None:
            scores = [self._follow(problem, -path, of_sum, *split) for split in self._splits]
            return np.array(scores)[:, places]
        total = problem.samples.fitters.sum(problem.weights.sum())
        trained = total * (self._count - 1) / self._count if of_sum else 1
        return problem.validate(-path / trained, self._count)[:, places]

    @staticmethod
    def _follow(
        problem: Problem, path: np.ndarray, of_sum: bool, train: np.ndarray, test: np.ndarray
    ) -> np.ndarray:
        total = problem.samples.fitters.sum
        held, uses = problem.weights[test], np.bincount(train, minlength=len(problem.weights))
        fold = dataclasses.replace(problem, weights=problem.weights * uses)
        trained, tested = total([fold.weights.sum(), held.sum()])
        if not (trained and tested):
            raise InvalidError("a split of cv leaves no weight to train on, or none to test on")
        solution, sums = None, []
        for strength in path:
            solution = fold.solve(strength / trained if of_sum else strength, solution)
            sums.append(held @ _merits(problem, solution, test))
        return total(sums) / tested
