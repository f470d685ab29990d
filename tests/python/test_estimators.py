"""groupcomm.ml's models, against scikit-learn's. ranks_estimators.py holds what each rank does."""

import os
import pickle
import re
import sys
import unittest
import warnings

os.environ["SCIPY_ARRAY_API"] = "1"  # Without it, check_estimator skips a check.

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose as close
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import ranks_estimators as ranks
from groupcomm import InvalidError, ml
from jobs import HERE, gcrun, run
from ranks_estimators import NAMES, SIGNS, TARGETS, VALUES, X

EXAMPLE = HERE / "../../examples/sklearn/pipeline.py"


class Alone(unittest.TestCase):
    def setUp(self) -> None:
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", ConvergenceWarning)

    def test_check_estimator(self) -> None:
        # Weights are checked to 7 digits, so scikit-learn also lowers tol for its own L1 models.
        for model in (
            ml.LogisticRegression(),
            ml.LogisticRegression(l1_ratio=0.5, class_weight="balanced", tol=1e-12, max_iter=999),
            ml.LogisticRegression(solver="liblinear"),
            ml.LogisticRegressionCV(Cs=3),
            ml.LinearSVC(),
            ml.Ridge(),
            ml.ElasticNet(),
            ml.Lasso(),
            ml.ElasticNetCV(alphas=5, tol=1e-12),
            ml.StandardScaler(),
        ):
            with self.subTest(model):
                results = check_estimator(model, on_fail=None)
                self.assertGreater(len(results), 40)
                self.assertEqual([each for each in results if each["status"] != "passed"], [])
                check_dataframe_column_names_consistency(type(model).__name__, model)

    def test_optimum(self) -> None:
        ranks.optimum(None)

    def test_cross_validation(self) -> None:
        ranks.cross_validation(None)

    def test_scaler(self) -> None:
        ranks.scaler(None)

    def test_interrupt(self) -> None:
        ranks.interrupt(None)

    def test_a_warm_start_goes_on_from_the_last_fit(self) -> None:
        for model, y in (
            (ml.LogisticRegression(warm_start=True), SIGNS),
            (ml.LogisticRegression(warm_start=True), NAMES),
            (ml.Lasso(0.1, warm_start=True), TARGETS),
        ):
            self.assertGreater(np.min(model.fit(X, y).n_iter_), 0)
            self.assertEqual(np.max(model.fit(X, y).n_iter_), 0)
            self.assertRaisesRegex(InvalidError, "warm_start", model.fit, X[:, 1:], y)

    def test_too_few_iterations_warn(self) -> None:
        for model in (ml.LogisticRegression(max_iter=1), ml.LogisticRegressionCV(max_iter=1)):
            self.assertRaisesRegex(ConvergenceWarning, "max_iter=1", model.fit, X, NAMES)

    def test_awkward_input_is_left_as_it_is(self) -> None:
        expected = ml.Ridge().fit(X, VALUES).coef_
        plain = sparse.csr_array(X)
        parts = np.repeat(plain.data / 2, 2), np.repeat(plain.indices, 2), 2 * plain.indptr
        doubled = sparse.csr_array(parts, X.shape)
        close(ml.Ridge().fit(doubled, VALUES).coef_, expected, atol=1e-6)
        self.assertEqual(doubled.nnz, 2 * plain.nnz)
        single = ml.Ridge().fit(pd.DataFrame(X[::-1].astype(np.float32)), VALUES[::-1, None])
        close(single.coef_, expected.astype(np.float32), atol=1e-5, strict=True)

    def test_what_is_not_offered_is_refused(self) -> None:
        for text, model in (
            ("positive", ml.Ridge(positive=True)),
            ("positive", ml.Lasso(positive=True)),
            ("squared_hinge", ml.LinearSVC(loss="hinge")),
            ("intercept_scaling", ml.LinearSVC(intercept_scaling=2)),
            ("scoring", ml.LogisticRegressionCV(scoring="f1")),
            ("class_weight", ml.LogisticRegression(class_weight={7: -1})),
            ("list the alphas", ml.ElasticNetCV(l1_ratio=0)),
        ):
            self.assertRaisesRegex(ValueError, text, model.fit, X, SIGNS)

    def test_a_pickle_of_a_search_loads_in_another_process(self) -> None:
        search = GridSearchCV(ml.LogisticRegression(), {"C": [1e-4, 1]}).fit(X, NAMES)
        self.assertEqual(search.best_params_, {"C": 1})
        data = pickle.dumps(search.best_estimator_)
        self.assertNotIn(b"_classifiers", data)
        program = f"import pickle; print(*pickle.loads({data!r}).predict({X[:5].tolist()}))"
        self.assertEqual(run([sys.executable, "-c", program]).split(), list(search.predict(X[:5])))


class Jobs(unittest.TestCase):
    def test_three_tasks(self) -> None:
        scenarios = ("optimum", "cross_validation", "scaler", "bad_input", "subgroups")
        scenarios += ("interrupt", "late_interrupt", "newcomer", "failure_of_one", "loss")
        lines = gcrun(3, "ranks_estimators.py", *scenarios, options=["--elastic"]).splitlines()
        for scenario in scenarios:
            expected = 1 if scenario == "loss" else 3
            self.assertEqual(lines.count(f"{scenario} passed"), expected, "\n".join(lines))

    def test_a_fit_joins_the_job_but_not_from_a_child(self) -> None:
        program = """
import multiprocessing, os
from groupcomm.ml import Ridge
def fit():
    return Ridge(0).fit([[int(os.environ["GC_TASK_ID"])]], [3.0 * int(os.environ["GC_TASK_ID"])])
print(f"slope {fit().coef_[0]:.3f}", flush=True)
child = multiprocessing.get_context("fork").Process(target=fit)
child.start()
child.join()
"""
        output = run(["gcrun", "-n", 2, sys.executable, "-c", program])
        self.assertEqual(output.count("slope 3.000"), 2, output)
        self.assertEqual(output.count("InvalidError: a task's child process"), 2, output)

    def test_the_example_scores_as_scikit_learn_does_on_all_rows(self) -> None:
        source = EXAMPLE.read_text()
        ours = run([*source.splitlines()[0].split()[1:-2], sys.executable, EXAMPLE])
        rows, test_rows, y, test_y = train_test_split(*load_digits(return_X_y=True), random_state=0)
        theirs = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=999))
        expected = f"accuracy {theirs.fit(rows, y).score(test_rows, test_y):.3f}"
        self.assertEqual(re.findall("accuracy .*", ours), [expected] * 3, ours)

    def test_the_manual_quotes_both_examples_and_its_updater_runs(self) -> None:
        manual = (HERE / "../../docs/python-ml.md").read_text()
        *examples, updater = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
        files = EXAMPLE, HERE / "../../examples/embedding/embedding.py"
        self.assertEqual(examples, [file.read_text() for file in files])
        output = run(["gcrun", "-n", 2, sys.executable, "-c", updater])
        self.assertEqual(output.count("[-0.2 -0.2 -0.2]"), 2, output)
