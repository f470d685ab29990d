"""gc-bgd's objective in NumPy, and its optimum as other programs find it."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.utils.class_weight import compute_sample_weight

Array = Any


def read_model(path: str) -> tuple[Array, Array]:
    """The weights and the intercept, with a column for each class in ascending order, or one."""
    head, body = Path(path).read_text().split("\nw\n")
    fields = {key: words for key, *words in map(str.split, head.splitlines())}
    weights = np.loadtxt(body.splitlines(), ndmin=2)
    labels = [int(word) for word in fields.get("label", [])]
    if len(labels) > 2:
        weights = weights[:, np.argsort(labels)]
    elif labels and labels[0] < labels[1]:
        weights = -weights
    if fields["bias"] == ["-1"]:
        return weights, np.zeros(weights.shape[1])
    return weights[:-1], weights[-1]


@dataclass
class Objective:
    """Classes count from 0."""

    rows: Array
    labels: Array
    loss: str
    strength: float = 1e-2
    l1_ratio: float = 0
    free: bool = False
    balanced: bool = False
    row_weights: Array = None

    def flags(self) -> list[str | float | Path]:
        """All but lambda. It writes the files that they name."""
        table = np.column_stack([self.labels, self.rows])
        np.savetxt("rows.csv", table, delimiter=",", fmt="%.17g")
        flags: list[str | float | Path] = ["--data", "rows.csv", "--loss", self.loss]
        flags += ["--l1-ratio", self.l1_ratio]
        flags += ["--free-intercept"] * self.free + ["--balanced"] * self.balanced
        if self.row_weights is not None:
            np.savetxt("weights", self.row_weights)
            flags += ["--weights", "weights"]
        return flags

    def shares(self) -> Array:
        """Of each row in the mean."""
        shares = np.ones(len(self.labels)) if self.row_weights is None else self.row_weights
        if self.balanced and self.row_weights is None:
            shares = compute_sample_weight("balanced", self.labels)
        elif self.balanced:
            shares = shares / np.bincount(self.labels, shares)[self.labels]
        return shares / shares.sum()

    def sides(self) -> Array:
        classes = np.arange(self.labels.max() + 1)
        return np.where(self.labels[:, None] == classes[len(classes) == 2 :], 1.0, -1.0)

    def value(self, weights: Array, intercept: Array) -> float:
        scores = self.rows @ weights + intercept
        if self.loss == "squared":
            losses = (scores[:, 0] - self.labels) ** 2
        elif self.loss == "softmax":
            losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), self.labels]
        elif self.loss == "logistic":
            losses = np.logaddexp(0, -self.sides() * scores).sum(axis=1)
        else:
            losses = (np.maximum(0, 1 - self.sides() * scores) ** 2).sum(axis=1)
        penalty = self.l1_ratio * abs(weights).sum() + (1 - self.l1_ratio) / 2 * (weights**2).sum()
        return float(self.shares() @ losses + self.strength * penalty)

    def by_sklearn(self) -> tuple[Array, Array]:
        count = len(self.labels)
        common = {"fit_intercept": self.free, "tol": 1e-11, "max_iter": 100000, "random_state": 0}
        if self.loss == "squared" and self.l1_ratio:
            peer = ElasticNet(self.strength / 2, l1_ratio=self.l1_ratio, **common)
        elif self.loss == "squared":
            peer = Ridge(self.strength * count / 2, **common)
        elif self.l1_ratio:
            peer = LogisticRegression("elasticnet", l1_ratio=self.l1_ratio, solver="saga", **common)
        else:
            peer = LogisticRegression(solver="newton-cg", **common | {"tol": 1e-7})
        if self.loss != "squared":
            peer.C = 1 / (self.strength * count)
        peer.fit(self.rows, self.labels, sample_weight=self.shares() * count)
        return np.atleast_2d(peer.coef_).T, peer.intercept_

    def by_liblinear(self) -> tuple[Array, Array]:
        """It has no free intercept, elastic net or row weights."""
        solver = {("squared-hinge", 0): 2, ("squared-hinge", 1): 5, ("logistic", 1): 6}
        with open("rows", "w") as file:
            for label, row in zip(self.labels, self.rows, strict=True):
                print(label, *(f"{i + 1}:{x:.17g}" for i, x in enumerate(row)), file=file)
        words = ["liblinear-train", "-q", "-e", 1e-9, "-c", 1 / self.strength]
        words += ["-s", solver[self.loss, int(self.l1_ratio)]]
        if self.balanced:
            for label, share in dict(zip(self.labels, self.shares(), strict=True)).items():
                words += [f"-w{label}", share]
        else:
            words += ["-c", 1 / (self.strength * len(self.labels))]
        subprocess.run([*map(str, words), "rows", "theirs"], check=True, timeout=100)
        return read_model("theirs")

    def by_scipy(self) -> tuple[Array, Array]:
        """For the hinges that neither has. A weight is the difference of two positive parts."""
        sides, shares, width = self.sides(), self.shares()[:, None], self.rows.shape[1]
        l1, l2 = self.strength * self.l1_ratio, self.strength * (1 - self.l1_ratio)

        def unpack(point: Array) -> tuple[Array, Array]:
            parts = point.reshape(2 * width + 1, -1)
            return parts[:width] - parts[width:-1], parts[-1]

        def evaluate(point: Array) -> tuple[float, Array]:
            weights, intercept = unpack(point)
            missing = np.maximum(0, 1 - sides * (self.rows @ weights + intercept))
            slopes = -2 * shares * sides * missing
            smooth = self.rows.T @ slopes + l2 * weights
            value = (shares * missing**2).sum() + l2 / 2 * (weights**2).sum()
            value += l1 * (point.sum() - intercept.sum())
            return value, np.vstack([l1 + smooth, l1 - smooth, slopes.sum(axis=0)]).ravel()

        bounds = [(0, None)] * (2 * width * sides.shape[1]) + [(None, None)] * sides.shape[1]
        options = {"ftol": 1e-15, "gtol": 1e-10}
        start = np.zeros(len(bounds))
        return unpack(minimize(evaluate, start, jac=True, bounds=bounds, options=options).x)
