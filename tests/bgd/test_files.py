"""gc-bgd's inputs, outputs and messages."""

import contextlib
import os
import pty
import subprocess
import unittest
from pathlib import Path
from xml.etree import ElementTree

from harness import HEART, LIMIT_SECONDS, Case, Word, command


class Files(Case):
    def refused(self, words: str, *flags: Word, status: int = 1) -> None:
        done = self.execute(command(*flags, tasks=3), status)
        self.assertEqual(done.stderr.count(words), 1, done.stderr)
        self.assertEqual(done.stdout, "")

    def test_a_mistake_is_reported_once(self) -> None:
        Path("bad").write_text(HEART.read_text() + "1 4:\n")
        Path("model").write_text("kept")
        self.refused("bad:271: the value of index 4", "--data", "bad", "--model", "model")
        self.refused("bad:271", "--data", HEART, "--test", "bad", "--model", "model")
        self.assertEqual(Path("model").read_text(), "kept")
        self.refused("cannot share a pipe", "--data", "/dev/stdin")
        self.refused("absent/model: cannot write", "--data", HEART, "--model", "absent/model")
        self.refused("would replace", "--data", "bad", "--model", "./bad")
        self.refused("No space left", "--data", HEART, "--curve", "/dev/full")
        self.refused("--lambda takes a number", "--data", HEART, "--lambda", "1,5", status=2)
        self.refused("--seed takes a whole", "--data", HEART, "--seed", 2**53 + 1, status=2)
        self.refused("give --data", status=2)

    def test_help_appears_once(self) -> None:
        self.assertEqual(self.execute(command("--help", tasks=2)).stdout.count("Usage:"), 1)

    def test_one_task_reads_a_pipe(self) -> None:
        done = self.execute(command("--data", "-"), given=HEART.read_text())
        self.assertIn("270 rows and 13 features", done.stdout)
        self.assertIn("the certified gap is within the tolerance", done.stdout)
        self.assertEqual(done.stderr, "")

    def test_a_model_remembers_that_indices_start_at_zero(self) -> None:
        Path("data").write_text("1 0:1\n0 1:1\n1 2:1\n")
        Path("test").write_text("0 1:1\n1 2:1\n")
        files = ["--test", "test", "--model", "model"]
        self.assertEqual(self.result("--data", "data", *files)["test_accuracy"], 1)
        self.assertEqual(self.result(*files)["test_accuracy"], 1)

    def test_rows_without_labels_get_predictions(self) -> None:
        Path("data.csv").write_text("a,b,class\n1,0,4\n0,1,2\n")
        Path("new.csv").write_text("a,b\n0,3\n2,0\n")
        self.result("--data", "data.csv", "--model", "model")
        flags = ["--test", "new.csv", "--label-column", "none", "--predictions", "out"]
        self.assertNotIn("test_accuracy", self.result("--model", "model", *flags, tasks=3))
        self.assertEqual(Path("out").read_text(), "2\n4\n")

    def test_a_test_file_may_lack_the_label_column(self) -> None:
        Path("data.csv").write_text('id,a,b,kind,w\nm,1,0,"x, ""big""",1\nn,0,1,y,2\n')
        Path("new.csv").write_text(",a,b,id\n7,0,3,p\n8,2,0,q\n")
        flags = ["--label-column", "kind", "--weight-column", "w", "--predictions", "out"]
        flags += ["--ignore-columns", "id"]
        result = self.result("--data", "data.csv", "--test", "new.csv", *flags, tasks=2)
        self.assertEqual(result["classes"], ["y", 'x, "big"'])
        self.assertNotIn("test_accuracy", result)
        self.assertEqual(Path("out").read_text(), 'y\n"x, ""big"""\n')

    def test_a_model_remembers_its_classes_names(self) -> None:
        Path("data.csv").write_text("a,b,class\n1,0,oak\n0,1,elm\n-1,-1,ash\n")
        Path("test.csv").write_text("a,b,class\n2,0,oak\n0,3,fir\n")
        for flags, accuracy in [(["--loss", "softmax"], 0.5), (["--positive-class", "oak"], 1)]:
            self.result("--data", "data.csv", "--model", "model", "--intercept", *flags)
            result = self.result("--model", "model", "--test", "test.csv", tasks=2)
            self.assertEqual(result["test_accuracy"], accuracy)
        self.refused('positive class, "fir"', "--data", "data.csv", "--positive-class", "fir")

    def test_doubtful_runs_get_a_warning(self) -> None:
        def warning(*flags: Word) -> str:
            return self.execute(command("--data", HEART, *flags, tasks=2)).stderr

        weighted = ["--loss", "weighted-logistic"]
        self.assertEqual(warning(*weighted).count("counts 399 times a negative one"), 1)
        self.assertEqual(warning(*weighted, "--positive-weight", 2, "--negative-weight", 1), "")
        path = ["--loss", "squared", "--folds", "3", "--lambdas"]
        self.assertIn("try smaller ones", warning(*path, "1000:10:3"))
        self.assertIn("try larger ones", warning(*path, "1e-3:1e-5:3"))
        self.assertEqual(warning(*path, "100:1e-4:7"), "")
        Path("test.csv").write_text("1,2,3\n")
        self.assertIn("has 2 features and the model 13", warning("--test", "test.csv"))
        Path("twins.csv").write_text("Oak,1\noak.,2\n")
        self.assertIn('"oak." and "Oak" count as two', warning("--data", "twins.csv"))

    def test_options_that_do_not_go_together_are_refused(self) -> None:
        for words, flags in [
            ("--lambdas needs --folds", "--lambdas 1,2"),
            ("takes neither --lambda", "--folds 2 --lambda 1"),
            ("FROM:TO:COUNT", "--folds 2 --lambdas 1:0:5"),
            ("--l1-ratio needs --method lbfgs", "--l1-ratio 1 --method gd"),
            ("--balanced needs", "--balanced --loss squared"),
            ("--probabilities needs", "--loss squared-hinge --test x --probabilities p"),
        ]:
            self.refused(words, "--data", HEART, *flags.split(), status=2)
        self.refused("270 rows are too few for 271 folds", "--data", HEART, "--folds", 271)
        self.result("--data", HEART, "--loss", "squared-hinge", "--model", "model")
        files: list[Word] = ["--test", HEART, "--probabilities", "odds", "--predictions", "out"]
        self.refused("gives probabilities", "--model", "model", *files)
        self.assertEqual(os.listdir(), ["model"])

    def test_the_curve_shows_the_history(self) -> None:
        history = self.result("--data", HEART, "--curve", "curve.svg")["history"]
        dots = ElementTree.parse("curve.svg").findall("{*}circle")
        depths = [float(dot.attrib["cy"]) for dot in dots]
        scale = (depths[-1] - depths[0]) / (history[0] - history[-1])
        self.assertGreater(depths[-1] - depths[0], 150)
        for depth, value in zip(depths, history, strict=True):
            self.assertAlmostEqual(depth - depths[0], (history[0] - value) * scale, delta=0.2)

    def test_a_terminal_shows_progress(self) -> None:
        screen, terminal = pty.openpty()
        words = command("--data", HEART, "--json", tasks=2)
        done = subprocess.run(
            words, stdout=subprocess.PIPE, stderr=terminal, timeout=LIMIT_SECONDS, check=True
        )
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(screen, 4096):
                shown += piece
        os.close(screen)
        self.assertRegex(shown, rb"iteration 2  objective 0\.35.*2 tasks")
        self.parse(done.stdout.decode())


if __name__ == "__main__":
    unittest.main()
