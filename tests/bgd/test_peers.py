"""gc-bgd beside scikit-learn and LIBLINEAR, alone, on three tasks and through the loss of one."""

import unittest
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from harness import Case, Word, command
from objective import Array, Objective, read_model
from sklearn import metrics
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression

# Rank 0 is lost before the second step, and before the 31st.
LOSS: list[Word] = ["--kill-rate", 0.3, "--seed", 37]
LATE_LOSS: list[Word] = ["--kill-rate", 0.03, "--seed", 4]

draw = np.random.RandomState(18)
ROWS = draw.normal(size=(150, 8)) @ (np.eye(8) + 0.2) * (draw.uniform(size=(150, 8)) < 0.7)
SIGNAL = ROWS[:, 0] - 2 * ROWS[:, 1] + ROWS[:, 2] + draw.normal(size=150)
WEIGHTS = draw.choice([0, 0.5, 1, 3], size=150)
LOGISTIC = Objective(ROWS, np.digitize(SIGNAL, [1.5]), "logistic")
SOFTMAX = Objective(ROWS, np.digitize(SIGNAL, [-2, 1]), "softmax")
SQUARED = Objective(ROWS, SIGNAL + 1000, "squared", strength=0.3, free=True)
HINGE = replace(LOGISTIC, loss="squared-hinge", strength=0.05)
HINGES = replace(SOFTMAX, loss="squared-hinge", strength=0.05)


class Peers(Case):
    def everywhere(self, *flags: Word, loss: list[Word] = LOSS) -> Iterator[dict[str, Any]]:
        yield self.result(*flags)
        yield self.result(*flags, tasks=3)
        done = self.execute(command(*flags, "--json", *loss, tasks=3, launcher=("--elastic",)))
        self.assertIn("was killed", done.stderr)
        yield self.parse(done.stdout)

    def compare(self, peer: Callable[[Objective], tuple[Array, Array]], *cases: Objective) -> None:
        for number, case in enumerate(cases):
            with self.subTest(number):
                weights, intercept = peer(case)
                optimum = case.value(weights, intercept)
                flags = [*case.flags(), "--lambda", case.strength, "--model", "model"]
                for result in self.everywhere(*flags, "--tolerance", 1e-9):
                    self.assertEqual(result["stop"], "converged")
                    self.assert_near(result["objective"], optimum, 1e-8)
                    ours = read_model("model")
                    self.assert_near(case.value(*ours), optimum, 1e-8)
                    np.testing.assert_array_equal(ours[0] == 0, weights == 0)
                self.assertEqual((weights == 0).any(), case.l1_ratio > 0)
                for iterations in [0, 1, 2, 4]:
                    words = command(*flags, "--json", "--iterations", iterations)
                    early = self.parse(self.execute(words, status=None).stdout)
                    self.assertLessEqual(1 - optimum / early["objective"], early["gap"] + 1e-12)

    def test_a_free_intercept(self) -> None:
        cases = [replace(case, free=True) for case in [SQUARED, LOGISTIC, SOFTMAX]]
        self.compare(Objective.by_sklearn, *cases)

    def test_row_weights_and_balanced_classes(self) -> None:
        self.compare(
            Objective.by_sklearn,
            replace(SQUARED, row_weights=WEIGHTS),
            replace(LOGISTIC, row_weights=WEIGHTS),
            replace(LOGISTIC, balanced=True),
            replace(SOFTMAX, balanced=True, row_weights=WEIGHTS, free=True),
        )

    def test_l1_and_the_elastic_net(self) -> None:
        self.compare(Objective.by_liblinear, replace(LOGISTIC, l1_ratio=1))
        self.compare(
            Objective.by_sklearn,
            replace(SQUARED, l1_ratio=1),
            replace(SQUARED, l1_ratio=0.7, row_weights=WEIGHTS),
            replace(LOGISTIC, l1_ratio=0.7, free=True),
            replace(SOFTMAX, l1_ratio=1, free=True),
            replace(SOFTMAX, l1_ratio=0.5),
        )

    def test_the_squared_hinge(self) -> None:
        cases = [replace(HINGE, balanced=True), HINGES, replace(HINGE, l1_ratio=1)]
        self.compare(Objective.by_liblinear, *cases)
        self.compare(
            Objective.by_scipy,
            replace(HINGE, free=True, row_weights=WEIGHTS),
            replace(HINGES, free=True, l1_ratio=0.8),
        )

    def test_l1_converges_where_hardly_a_row_is_within_the_margin(self) -> None:
        digits = load_digits()
        case = Objective(digits.data, 1 * (digits.target == 0), "squared-hinge", l1_ratio=1)
        self.assertEqual(self.result(*case.flags(), "--iterations", 200)["stop"], "converged")

    def test_liblinear_predicts_with_these_models(self) -> None:
        HINGES.by_liblinear()
        for case in [replace(HINGES, free=True), replace(LOGISTIC, l1_ratio=1, free=True)]:
            outputs = ["--model", "model", "--predictions", "ours"]
            self.result(*case.flags(), "--test", "rows", *outputs)
            self.execute(["liblinear-predict", "rows", "model", "theirs"])
            self.assertEqual(Path("ours").read_text(), Path("theirs").read_text())
        self.result("--model", "model", "--test", "rows", "--probabilities", "ours")
        self.execute(["liblinear-predict", "-b", "1", "rows", "model", "theirs"])
        ours = np.loadtxt("ours", delimiter=",", skiprows=1)
        np.testing.assert_allclose(ours, np.loadtxt("theirs", skiprows=1)[:, 1:], atol=1e-5)

    def test_named_classes_get_scores_and_probabilities(self) -> None:
        iris = load_iris()
        for rows in [slice(0, 150), slice(50, 150)]:
            data, names = iris.data[rows], iris.target_names[iris.target[rows]]
            table = np.column_stack([data, names])
            np.savetxt("iris", table, "%s", ",", header="a,b,c,d,class", comments="")
            peer = LogisticRegression(solver="newton-cg", tol=1e-7).fit(data, names)
            pair = len(peer.classes_) == 2
            order = slice(None, None, -1 if pair else 1)
            flags: list[Word] = ["--data", "iris", "--test", "iris", "--free-intercept"]
            flags += ["--loss", "logistic" if pair else "softmax", "--lambda", 1 / len(data)]
            flags += ["--predictions", "labels", "--scores", "scores", "--probabilities", "odds"]
            for result in self.everywhere(*flags, "--tolerance", 1e-14):
                self.assertEqual(result["classes"], list(peer.classes_[order]))
                self.assertEqual(Path("labels").read_text().split(), list(peer.predict(data)))
                header, *lines = Path("odds").read_text().splitlines()
                self.assertEqual(header.split(","), result["classes"])
                odds = np.loadtxt(lines, delimiter=",")
                np.testing.assert_allclose(odds, peer.predict_proba(data)[:, order], atol=1e-5)
                scores = np.loadtxt("scores", delimiter=",", skiprows=1)
                np.testing.assert_allclose(scores, peer.decision_function(data), atol=1e-4)

    def test_auc_and_r_squared(self) -> None:
        # Few different rows, so that scores tie.
        tied = replace(LOGISTIC, rows=np.sign(ROWS[:, :2]))
        for case, key, measure in [
            (tied, "auc", metrics.roc_auc_score),
            (SQUARED, "r_squared", metrics.r2_score),
        ]:
            flags = replace(case, row_weights=WEIGHTS).flags()
            for result in self.everywhere(*flags, "--test", "rows.csv", "--model", "model"):
                weights, intercept = read_model("model")
                scores = (case.rows * weights.T).sum(axis=1) + intercept
                weighted = measure(case.labels, scores, sample_weight=WEIGHTS)
                self.assert_near(result[f"train_{key}"], weighted, 1e-10)
                self.assert_near(result[f"test_{key}"], measure(case.labels, scores), 1e-10)

    def validate(self, case: Objective, peer: Callable[[Objective], tuple[Array, Array]]) -> float:
        """Over three folds, to which each class's rows are dealt in turn."""
        counts = np.ones(len(ROWS)) if case.row_weights is None else case.row_weights
        rows = np.flatnonzero(counts)
        if case.loss != "squared":
            rows = rows[np.argsort(case.labels[rows], kind="stable")]
        total = 0.0
        for fold in range(3):
            held, kept = rows[fold::3], np.delete(rows, slice(fold, None, 3))
            rest = replace(case, rows=ROWS[kept], labels=case.labels[kept])
            rest.row_weights = None if case.row_weights is None else counts[kept]
            weights, intercept = peer(rest)
            scores, labels = ROWS[held] @ weights + intercept, case.labels[held]
            if case.loss == "squared":
                total += counts[held] @ (scores[:, 0] - labels) ** 2
            else:
                chosen = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
                total += counts[held] @ (chosen == labels)
        return float(total / counts.sum())

    def test_cross_validation(self) -> None:
        lambdas = [0.3, 0.1, 0.03, 0.01]
        for case, peer in [
            (replace(LOGISTIC, balanced=True, free=True), Objective.by_sklearn),
            (SOFTMAX, Objective.by_sklearn),
            (replace(SQUARED, l1_ratio=1, row_weights=WEIGHTS), Objective.by_sklearn),
            (HINGE, Objective.by_liblinear),
        ]:
            path = [replace(case, strength=strength) for strength in lambdas]
            expected = np.array([self.validate(step, peer) for step in path])
            squared = case.loss == "squared"
            key = "mean_squared_error" if squared else "accuracy"
            best = path[expected.argmin() if squared else expected.argmax()]
            optimum = best.value(*peer(best))
            flags = [*case.flags(), "--folds", 3, "--lambdas", ",".join(map(str, lambdas))]
            exactly: list[Word] = ["--fold-tolerance", 0, "--tolerance", 1e-11]
            for result in self.everywhere(*flags, *exactly, loss=LATE_LOSS):
                found = [step[key] for step in result["validation"]]
                np.testing.assert_allclose(found, expected, rtol=1e-6)
                self.assertEqual(result["lambda"], best.strength)
                self.assert_near(result["objective"], optimum, 1e-8)
            roughly = [step[key] for step in self.result(*flags)["validation"]]
            # On so few rows, an accuracy's own standard error is 0.03.
            np.testing.assert_allclose(roughly, expected, atol=0.002 if squared else 0.025)


if __name__ == "__main__":
    unittest.main()
