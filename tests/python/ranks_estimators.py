"""What each rank of test_estimators.py does: the scenarios named on the command line."""

import hashlib
import os
import signal
import sys
import threading
import unittest
import warnings
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose as close
from numpy.testing import assert_array_equal as same
from scipy import sparse
from sklearn import linear_model, preprocessing, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline

import groupcomm
from groupcomm import Group, ml
from groupcomm.ml import _regressors
from groupcomm.ml._fitters import Fitters, _teams

raises = unittest.TestCase().assertRaisesRegex
warns = unittest.TestCase().assertWarnsRegex

_random = np.random.default_rng(0)
X = _random.normal(size=(150, 7)) * (_random.random((150, 7)) < 0.6)
WEIGHTS = _random.integers(4, size=150) / 2
_scores = X[:, :4] @ _random.normal(size=(4, 3)) + _random.normal(size=(150, 3))
VALUES, TARGETS = _scores[:, 0] + 1000, _scores[:, 1:] + [3, -50]
NAMES, SIGNS = np.array(["setosa", "é", "b"])[_scores.argmax(1)], np.where(VALUES > 1000.5, 7, -2)
FOLDS = np.arange(150) % 3
ALPHAS, CS = [0.003, 0.03, 0.3], [10, 0.01, 0.3]
SAGA = {"solver": "saga", "random_state": 0}
CASES = (
    ("LogisticRegression", {"C": 0.3}, SIGNS),
    ("LogisticRegression", {"class_weight": "balanced"}, NAMES),
    ("LogisticRegression", {"class_weight": {"b": 3}, "fit_intercept": False}, NAMES),
    ("LogisticRegression", {"C": np.inf}, SIGNS),
    ("LogisticRegression", {"C": 0.1, "l1_ratio": 0.5, **SAGA}, NAMES),
    ("LogisticRegression", {"C": 0.2, "l1_ratio": 1, "solver": "liblinear"}, SIGNS),
    ("LinearSVC", {"C": 0.1, "class_weight": {7: 2}}, SIGNS),
    ("LinearSVC", {"C": 0.05, "penalty": "l1", "class_weight": {"b": 3}}, NAMES),
    ("Ridge", {"alpha": 20}, VALUES),
    ("Ridge", {"alpha": np.array([0, 30]), "fit_intercept": False}, TARGETS),
    ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.7}, TARGETS),
    ("Lasso", {"alpha": 0.1}, VALUES),
)


def pair(name: str, **options: object) -> tuple:
    """Ours with its default tolerance, and scikit-learn's with a far smaller one."""
    theirs = getattr(svm if name == "LinearSVC" else linear_model, name)
    return getattr(ml, name)(**options), theirs(**options, tol=1e-10, max_iter=100_000)


def own_rows(world: Group | None, y: np.ndarray) -> np.ndarray:
    """Rank 0 has no rows, and rank 1 has one class."""
    if not world:
        return np.ones(len(y), bool)
    first = y.reshape(len(y), -1)[:, 0]
    return np.where(first == first[0], 1, 2) == world.rank


def check_optimum(world: Group | None, ours, theirs) -> None:
    for name in ("coef_", "intercept_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), (ours, name)
        close(getattr(ours, name), getattr(theirs, name), atol=1e-3, err_msg=f"{ours} {name}")
    same(ours.coef_ == 0, theirs.coef_ == 0)
    if hasattr(theirs, "classes_"):
        same(ours.classes_, theirs.classes_, strict=True)
    if hasattr(theirs, "predict_proba"):
        close(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    if world:
        digest = hashlib.sha256(ours.predict(X).tobytes() + ours.coef_.tobytes()).digest()
        digests = bytearray(len(digest) * world.size)
        world.allgather(digest, digests)
        assert digests == digest * world.size, ours


def optimum(world: Group | None) -> None:
    for name, options, y in CASES:
        mine = own_rows(world, y)
        for weights, form in ((None, sparse.csc_array), (WEIGHTS, np.asfortranarray)):
            ours, theirs = pair(name, **options)
            ours.fit(form(X[mine]), y[mine], None if weights is None else weights[mine])
            check_optimum(world, ours, theirs.fit(X, y, weights))


def cross_validation(world: Group | None) -> None:
    for y in (SIGNS, NAMES):
        mine = own_rows(world, y)
        ours = ml.LogisticRegressionCV(Cs=CS, cv=PredefinedSplit(FOLDS[mine]))
        theirs = linear_model.LogisticRegressionCV(
            Cs=CS,
            l1_ratios=[0],
            cv=PredefinedSplit(FOLDS),
            scoring="accuracy",
            tol=1e-10,
            use_legacy_attributes=False,
        )
        check_optimum(world, ours.fit(X[mine], y[mine], WEIGHTS[mine]), theirs.fit(X, y, WEIGHTS))
        close(ours.scores_, theirs.scores_)

    # Consecutive shares, so that the rows are dealt out as FOLDS has them.
    mine = np.searchsorted([0, 70], np.arange(150), "right") == world.rank if world else slice(None)
    for cv, alphas in ((3, 6), (PredefinedSplit(FOLDS[mine]), ALPHAS)):
        ours, theirs = pair("ElasticNetCV", l1_ratio=[0.3, 1], alphas=alphas, cv=cv)
        theirs.set_params(cv=PredefinedSplit(FOLDS)).fit(X, VALUES)
        check_optimum(world, ours.fit(X[mine], VALUES[mine]), theirs)
        for name in ("alphas_", "alpha_", "l1_ratio_", "mse_path_"):
            close(getattr(ours, name), getattr(theirs, name), rtol=1e-3, strict=True)

    # Each class fills the folds evenly, so the trainer's folds are these.
    rows = np.concatenate([np.flatnonzero(SIGNS == sign)[:45] for sign in (-2, 7)])
    alone = ml.LogisticRegressionCV(Cs=CS, cv=PredefinedSplit(FOLDS[:90]))
    with ml.fit_on(None):
        alone.fit(X[rows], SIGNS[rows])
    rows = np.array_split(rows, world.size)[world.rank] if world else rows
    close(ml.LogisticRegressionCV(Cs=CS, cv=3).fit(X[rows], SIGNS[rows]).scores_, alone.scores_)


def scaler(world: Group | None) -> None:
    mine, holed = own_rows(world, NAMES), np.where(X > 1.5, np.nan, X)
    holed[:, 0], holed[:, 1] = 0.1, holed[:, 1] + 1e8
    holed[NAMES == NAMES[0], 2] = np.nan  # Rank 1 has no value of this feature.
    for options, rows, weights in (
        ({}, holed, None),
        ({"with_std": False}, X, WEIGHTS),
        ({"with_mean": False}, sparse.csr_array(X), WEIGHTS),
    ):
        ours, theirs = ml.StandardScaler(**options), preprocessing.StandardScaler(**options)
        own = None if weights is None else weights[mine]
        for method, factor in (("fit", 5), ("fit", 1), ("partial_fit", 2)):
            with np.errstate(invalid="ignore"):
                getattr(ours, method)(factor * rows[mine], None, own)
                getattr(theirs, method)(factor * rows, None, weights)
            for name in ("n_samples_seen_", "mean_", "scale_")[: 2 + ours.with_std]:
                close(getattr(ours, name), getattr(theirs, name), rtol=1e-6, err_msg=name)
    ours, theirs = pair("Ridge", alpha=50)
    frame = pd.DataFrame(X * 10 + 3, columns=list("abcdefg"))
    pipeline = make_pipeline(ml.StandardScaler(), ours).fit(frame[mine], VALUES[mine])
    expected = make_pipeline(preprocessing.StandardScaler(), theirs).fit(frame, VALUES)
    close(pipeline.predict(frame), expected.predict(frame))
    same(pipeline.feature_names_in_, frame.columns)


def bad_input(world: Group) -> None:
    """Every task raises, the model is as it was, and the next fit works."""
    odd = world.rank == 1
    model = ml.LogisticRegression().fit(X, SIGNS)
    coef = model.coef_
    for text, rows, y, weights in (
        ("NaN", X * np.nan if odd else X, SIGNS, None),
        ("differ in the number of features: rank 0 has 7", X[:, odd:], SIGNS, None),
        ("differ in sparseness", sparse.csr_array(X) if odd else X, SIGNS, None),
        ("string and number", X, NAMES if odd else SIGNS, None),
        ("Negative", X, SIGNS, -WEIGHTS if odd else None),
        ("only 1 class", X, SIGNS, SIGNS > 0),
        ("no task has any rows", X[:0], [], None),
        ("0 sample", X[:0] if odd else X, SIGNS, None),
    ):
        with raises(ValueError, text):
            model.fit(rows, y, weights)
        assert model.coef_ is coef and model.n_features_in_ == 7
    for text, model in (
        ("differ in alpha", ml.Ridge(1 + odd)),
        ("differ in the kind of model", ml.Lasso() if odd else ml.Ridge()),
        ("'alpha' parameter", ml.Ridge(-odd)),
    ):
        with raises(ValueError, text):
            model.fit(X, VALUES)
    assert world.change.epoch == 0
    check_optimum(world, ml.Ridge(3).fit(X, VALUES), linear_model.Ridge(1).fit(X, VALUES))


def subgroups(world: Group) -> None:
    with ml.fit_on(world.split(0 if world.rank else None)):
        ours = ml.Ridge(2).fit(X, VALUES)
    check_optimum(None, ours, linear_model.Ridge(1 if world.rank else 2).fit(X, VALUES))


def endless_fit(interrupted: bool = False) -> None:
    """A million fits, which take minutes. The interrupt, if any, comes soon after they begin."""

    class Targets:
        def __array__(self, *_: object, **__: object) -> np.ndarray:
            if interrupted and not timer.ident:
                timer.start()
            return rows.sum(1)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    rows = np.random.default_rng(0).normal(size=(3000, 100))
    ml.ElasticNetCV(alphas=1000, tol=0, cv=1000).fit(rows, Targets())


def interrupt(world: Group | None) -> None:
    if world and world.rank:
        with raises(groupcomm.AbortedError, "KeyboardInterrupt"):
            endless_fit()
    else:
        with raises(KeyboardInterrupt, ""):
            endless_fit(interrupted=True)
    ours = ml.Ridge(world.size if world else 1).fit(X, VALUES)
    if world:
        world.update()
    check_optimum(world, ours, linear_model.Ridge(1).fit(X, VALUES))


def late_interrupt(world: Group) -> None:
    """One task is interrupted after the trainer's last collective."""
    odd, keep = world.rank == 1, _regressors._keep
    with (
        mock.patch.object(_regressors, "_keep", side_effect=KeyboardInterrupt if odd else keep),
        raises(KeyboardInterrupt if odd else groupcomm.AbortedError, ""),
    ):
        ml.Ridge().fit(X, VALUES)
    check_optimum(None, ml.Ridge(3).fit(X, VALUES), linear_model.Ridge(1).fit(X, VALUES))
    world.update()


def newcomer(world: Group) -> None:
    """Only the others know that the last fit failed, as when an update has admitted a task."""
    with raises(ValueError, "NaN"):
        ml.Ridge().fit(X * np.nan, VALUES)
    world.update()
    if world.rank == 1:
        _teams.clear()
    check_optimum(world, ml.Ridge(3).fit(X, VALUES), linear_model.Ridge(1).fit(X, VALUES))


def failure_of_one(world: Group) -> None:
    """One task fails between two collectives. Nobody waits for it, and the next fit works."""
    odd = world.rank == 1
    with (
        mock.patch("numpy.require", side_effect=MemoryError if odd else np.require),
        raises(MemoryError if odd else groupcomm.Error, ""),
    ):
        ml.Ridge().fit(X, VALUES)
    check_optimum(None, ml.Ridge(3).fit(X, VALUES), linear_model.Ridge(1).fit(X, VALUES))
    world.update()


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def loss(world: Group) -> None:
    """Rank 0 dies in the first of three classes' runs, and rank 1 between fits."""
    rank, run = world.rank, Fitters.run
    mine = FOLDS == rank

    def run_and_die(*arguments: Any) -> None:
        threading.Timer(0.002, die).start()
        run(*arguments)
        die()

    if rank == 0:
        Fitters.run = run_and_die
    ours, theirs = pair("LinearSVC")
    with warns(RuntimeWarning, "without the rows of lost tasks: 0$") as caught:
        ours.fit(X[mine], NAMES[mine])
    assert caught.filename == __file__
    check_optimum(None, ours, theirs.fit(X[FOLDS > 0], NAMES[FOLDS > 0]))
    same(pair("LinearSVC")[0].fit(X[mine], NAMES[mine]).coef_, ours.coef_)
    assert world.revoked and world.size == 3
    if rank == 1:
        die()
    with warns(RuntimeWarning, "lost tasks: 1$"):
        ours.fit(X[mine], NAMES[mine])
    check_optimum(None, ours, theirs.fit(X[mine], NAMES[mine]))


if __name__ == "__main__":
    warnings.simplefilter("error", ConvergenceWarning)
    group = groupcomm.join().group()
    for scenario in sys.argv[1:]:
        globals()[scenario](group)
        print(f"{scenario} passed", flush=True)
