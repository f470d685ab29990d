#!/usr/bin/env python3
"""Times groupcomm.ml's models and scikit-learn's in turn, on one core. It prints a table."""

import argparse
import gzip
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn import datasets, linear_model, svm
from threadpoolctl import threadpool_limits

from groupcomm import ml

FASHION = Path("/usr/share/datasets/fashion-mnist")
ITERATIONS = 10_000  # So that each stops by its own default tolerance.

Data = tuple[Any, np.ndarray]


@cache
def images() -> Data:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, -1, header)

    pixels = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return pixels / 255, read("t10k-labels-idx1-ubyte.gz", 8)


def shirts() -> Data:
    return images()[0], 1.0 * (images()[1] == 6)


@cache
def words() -> Data:
    """100,000 rows of 30 draws from 100,000 features, whose frequencies follow Zipf's law."""
    random, size, draws = np.random.default_rng(0), 100_000, 30
    columns = (size ** random.random(size * draws)).astype(np.int32)
    starts = np.arange(size + 1, dtype=np.int32) * draws
    X = sparse.csr_array((np.ones(size * draws), columns, starts), (size, size))
    X.sum_duplicates()
    scores = X @ random.normal(size=size) + random.normal(size=size)
    return X, 1.0 * (scores > np.median(scores))


def cancer() -> Data:
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return (X - X.mean(0)) / X.std(0), y


def wide() -> Data:
    return datasets.make_regression(200, 5000, noise=5, random_state=0)


def logistic(model: Any, X: Any, y: np.ndarray) -> float:
    scores = model.decision_function(X)
    scores = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
    loss = -special.log_softmax(scores, 1)[np.arange(len(y)), y.astype(int)].sum()
    return model.C * loss + (model.coef_**2).sum() / 2


def hinge(model: Any, X: Any, y: np.ndarray) -> float:
    loss = (np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)) ** 2).sum()
    return model.C * loss + ((model.coef_**2).sum() + model.intercept_[0] ** 2) / 2


def ridge(model: Any, X: Any, y: np.ndarray) -> float:
    return ((model.predict(X) - y) ** 2).sum() + model.alpha * (model.coef_**2).sum()


def lasso(model: Any, X: Any, y: np.ndarray) -> float:
    return ((model.predict(X) - y) ** 2).mean() / 2 + model.alpha * np.abs(model.coef_).sum()


class Case(NamedTuple):
    model: str
    data: Callable[[], Data]
    objective: Callable[[Any, Any, np.ndarray], float]
    options: dict[str, Any]
    others: tuple[dict[str, Any], ...] = ()
    """Options with which scikit-learn may be faster than with its defaults."""


NEWTON = {"solver": "newton-cholesky"}, {"solver": "newton-cg"}
CASES = {
    "logistic": Case("LogisticRegression", shirts, logistic, {}, NEWTON),
    "logistic-sparse": Case("LogisticRegression", words, logistic, {}, NEWTON[1:]),
    "logistic-small": Case("LogisticRegression", cancer, logistic, {}, NEWTON),
    "softmax": Case("LogisticRegression", images, logistic, {"C": 0.1}, NEWTON[1:]),
    "svc": Case("LinearSVC", shirts, hinge, {}),
    "svc-sparse": Case("LinearSVC", words, hinge, {"C": 0.1}, ({"dual": True},)),
    "ridge": Case("Ridge", shirts, ridge, {}),
    "ridge-sparse": Case("Ridge", words, ridge, {}, ({"solver": "lsqr"},)),
    "lasso": Case("Lasso", shirts, lasso, {"alpha": 1e-3}, ({"precompute": True},)),
    "lasso-sparse": Case("Lasso", words, lasso, {"alpha": 1e-4}),
    "lasso-wide": Case("Lasso", wide, lasso, {}),
    "ridge-wide": Case("Ridge", wide, ridge, {}),
}


def race(name: str, case: Case, rounds: int) -> None:
    X, y = case.data()
    theirs = getattr(svm if case.model == "LinearSVC" else linear_model, case.model)
    options = case.options | {"max_iter": ITERATIONS}
    models = {"groupcomm": getattr(ml, case.model)(**options), "scikit-learn": theirs(**options)}
    for other in case.others:
        models[" ".join(f"{k}={v}" for k, v in other.items())] = theirs(**options, **other)
    seconds: dict[str, list[float]] = {who: [] for who in models}
    for _ in range(rounds):
        for who, model in models.items():
            start = time.perf_counter()
            model.fit(X, y)
            seconds[who].append(time.perf_counter() - start)
    objectives = {who: case.objective(model, X, y) for who, model in models.items()}
    for who, model in models.items():
        ratio = median(seconds[who]) / median(seconds["groupcomm"])
        excess = objectives[who] / min(objectives.values()) - 1
        cells = f"{median(seconds[who]):.3g} | {ratio:.2f} | {excess:.0e} | {model.n_iter_}"
        print(f"| {name} | {who} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("-r", "--rounds", type=int, default=3, help="turns of each (default: 3)")
    options = parser.parse_args()
    if options.rounds < 1 or set(options.cases) - set(CASES):
        parser.error(f"--rounds takes 1 or more, and the cases are {', '.join(CASES)}")
    warnings.simplefilter("error")
    print("| Case | Solver | Seconds | Over groupcomm's | Objective above the best | Iterations |")
    print("|---|---|---:|---:|---:|---:|")
    with threadpool_limits(1):
        for name in options.cases or CASES:
            race(name, CASES[name], options.rounds)


if __name__ == "__main__":
    main()
