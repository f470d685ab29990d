"""gc-bgd's numbers, against their definitions and against LIBLINEAR."""

import random
import unittest
from pathlib import Path

from harness import HEART, Case, Word, write_blobs
from reference import Problem, read_rows


class Training(Case):
    def test_steepest_descent_and_the_optimum_on_any_layout(self) -> None:
        problem = Problem(*read_rows(HEART))
        history, optimum = problem.steepest_history(5), problem.optimum()
        for tasks, fabric in [(0, False), (3, False), (4, False), (3, True)]:
            flags = ["--data", HEART, "--method", "gd", "--iterations", 5]
            result = self.result(*flags, tasks=tasks, status=3, fabric=fabric)
            self.assertEqual((result["rows"], result["features"]), (270, 13))
            self.assertEqual(result["stop"], "iterations")
            for value, expected in zip(result["history"], history, strict=True):
                self.assert_near(value, expected, 1e-12)
            result = self.result("--data", HEART, tasks=tasks, fabric=fabric)
            self.assert_near(result["objective"], optimum)
            self.assertEqual((result["stop"], result["train_accuracy"]), ("converged", 225 / 270))

    def test_each_objective_reaches_its_optimum(self) -> None:
        data = write_blobs("three", [2, 5, 9])
        labels, rows = read_rows(data)
        fives = [1.0 if label == 5 else -1.0 for label in labels]
        cases: list[tuple[list[Word], Problem]] = [
            (["--loss", "squared", "--lambda", 0.5], Problem(labels, rows, True, strength=0.5)),
            (["--positive-class", 5, "--intercept"], Problem(fives, [[*row, 1] for row in rows])),
            (
                ["--positive-class", 5, "--loss", "weighted-logistic"],
                Problem(fives, rows, class_weights=(1 / 1.995, 200)),
            ),
        ]
        for flags, problem in cases:
            result = self.result("--data", data, *flags, tasks=2)
            self.assert_near(result["objective"], problem.optimum())

    def test_softmax_on_two_classes_is_logistic_at_half_the_strength(self) -> None:
        result = self.result("--data", HEART, "--loss", "softmax", "--lambda", 2e-4, tasks=3)
        self.assert_near(result["objective"], Problem(*read_rows(HEART)).optimum())

    def test_liblinear_predicts_as_we_do(self) -> None:
        cases: list[tuple[list[int], list[Word]]] = [
            ([0, 1], []),
            ([2, 4], ["--loss", "softmax", "--intercept"]),
            ([7, -3, 1], ["--loss", "softmax", "--intercept"]),
            ([7, -3, 1], ["--positive-class", 7]),
            ([7, -3, 1], ["--loss", "squared", "--intercept"]),
        ]
        for number, (labels, flags) in enumerate(cases):
            data = write_blobs("data", labels)
            test = write_blobs("test", labels, features=3 if number % 2 else 8)
            with open(test, "a") as file:
                print(labels[0], file=file)  # Every score ties, unless there is an intercept.
            files = ["--test", test, "--model", "model", "--predictions"]
            trained = self.result("--data", data, *flags, *files, "ours", tasks=3)
            self.execute(["liblinear-predict", test, "model", "theirs"])
            reloaded = self.result(*files, "again")
            for name in ["ours", "again"]:
                columns = [Path(file).read_text().split() for file in [name, "theirs"]]
                for ours, theirs in zip(*columns, strict=True):
                    self.assertAlmostEqual(float(ours), float(theirs), delta=1e-9)
            measure = "test_mean_squared_error" if "squared" in flags else "test_accuracy"
            self.assert_near(reloaded[measure], trained[measure], 1e-12)

    def test_a_warm_start_goes_on_from_the_model(self) -> None:
        for loss, labels in [("softmax", [3, 1, 2]), ("softmax", [0, 1]), ("logistic", [0, 1])]:
            flags = ["--data", write_blobs("data", labels), "--loss", loss, "--intercept"]
            first = self.result(*flags, "--model", "model", "--iterations", 2, status=3)
            second = self.result(*flags, "--model", "model", "--warm-start", "model", tasks=2)
            self.assert_near(second["history"][0], first["objective"], 1e-12)

    def test_scattered_indices_change_nothing(self) -> None:
        near = write_blobs("near", [1, 2, 3])
        Path("far").write_text(Path(near).read_text().replace(":", "0001:") + "1 7:1\n")
        Path(near).write_text(Path(near).read_text() + "1 6:1\n")
        flags = ["--loss", "softmax", "--intercept", "--model", "model"]
        expected = self.result("--data", near, *flags)
        result = self.result("--data", "far", *flags, tasks=3)
        self.assertEqual(result["features"], 50001)
        self.assert_near(result["objective"], expected["objective"])
        self.assert_near(result["train_log_loss"], expected["train_log_loss"], 1e-3)
        again = self.result("--data", "far", *flags, "--warm-start", "model")
        self.assert_near(again["history"][0], result["objective"], 1e-12)

    def test_l1_converges_on_rare_features_after_cross_validation(self) -> None:
        """The diagonal is a poor guide here, so whole steps fail and searches take over."""
        draw = random.Random(0)
        with open("rare", "w") as file:
            for row in range(150):
                indices = draw.sample(range(1, 600), 6)
                print(row % 2, *(f"{i}:{draw.gauss(0, 100):.3f}" for i in indices), file=file)
        flags: list[Word] = ["--data", "rare", "--loss", "squared-hinge", "--l1-ratio", 1]
        expected = self.result(*flags, "--lambda", 0.1)
        result = self.result(*flags, "--folds", 2, "--lambdas", 0.1)
        self.assertEqual((expected["stop"], result["stop"]), ("converged", "converged"))
        self.assert_near(result["objective"], expected["objective"])

    def test_the_first_releases_models_come_out_again(self) -> None:
        released = Path(__file__).resolve().parents[1] / "release" / "0.1.0"
        for name, data, flags in [
            ("logistic", "pair", ""),
            ("squared", "pair", "--loss squared --intercept"),
            ("softmax", "classes", "--loss softmax --intercept"),
            ("one-against-rest", "classes", "--positive-class 2"),
        ]:
            rows, old = released / f"{data}.libsvm", released / f"{name}.model"
            self.result("--data", rows, "--lambda", 0.1, *flags.split(), "--model", "model")
            words = (path.read_text().split() for path in [old, Path("model")])
            for before, today in zip(*words, strict=True):
                if before != today:  # BLAS rounds by the processor.
                    self.assertAlmostEqual(float(before), float(today), delta=1e-12)

    def test_liblinears_model_is_at_our_optimum(self) -> None:
        cost = str(1 / (1e-4 * 270))
        solver = ["liblinear-train", "-s", "0", "-e", "1e-9", "-B", "1", "-c", cost]
        self.execute([*solver, str(HEART), "model"])
        result = self.result("--data", HEART, "--intercept", "--warm-start", "model")
        self.assertEqual((result["iterations"], result["stop"]), (0, "converged"))


if __name__ == "__main__":
    unittest.main()
