"""The kvstore, and linear models that scikit-learn takes for its own.

This needs NumPy and OpenBLAS, which `import groupcomm` does not. Only the models need scikit-learn.
"""

import importlib
import importlib.util
from typing import TYPE_CHECKING

_OPENBLAS = "on Debian or Ubuntu, `apt install libopenblas-dev zlib1g-dev librandom123-dev`"

if not importlib.util.find_spec("groupcomm._ml"):
    raise ImportError(
        "groupcomm was built without groupcomm.ml, which needs OpenBLAS, zlib and Random123: "
        f"install them ({_OPENBLAS}), and then groupcomm again"
    )
try:
    importlib.import_module("groupcomm._ml")
except ImportError as error:
    raise ImportError(
        "groupcomm.ml needs the system's OpenBLAS and zlib (on Debian or Ubuntu, "
        f"`apt install libopenblas0 zlib1g`): {error}"
    ) from error

from ._fitters import fit_on
from ._kvstore import KVStore
from ._optimisers import SGD, Adam
from ._tensors import Rows, Tensor
from ._updaters import Update

if TYPE_CHECKING:
    from ._classifiers import LinearSVC as LinearSVC
    from ._classifiers import LogisticRegression as LogisticRegression
    from ._classifiers import LogisticRegressionCV as LogisticRegressionCV
    from ._regressors import ElasticNet as ElasticNet
    from ._regressors import ElasticNetCV as ElasticNetCV
    from ._regressors import Lasso as Lasso
    from ._regressors import Ridge as Ridge
    from ._scaler import StandardScaler as StandardScaler

# `import *` must work without scikit-learn, so this leaves the models out.
__all__ = ["SGD", "Adam", "KVStore", "Rows", "Tensor", "Update", "fit_on"]
_MODELS = {
    **dict.fromkeys(("LinearSVC", "LogisticRegression", "LogisticRegressionCV"), "._classifiers"),
    **dict.fromkeys(("ElasticNet", "ElasticNetCV", "Lasso", "Ridge"), "._regressors"),
    "StandardScaler": "._scaler",
}


def __getattr__(name: str) -> type:
    if name not in _MODELS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not importlib.util.find_spec("sklearn"):
        raise ImportError(f"groupcomm.ml.{name} needs scikit-learn: pip install scikit-learn")
    model = getattr(importlib.import_module(_MODELS[name], __name__), name)
    model.__module__ = __name__  # A pickle then names the public place.
    globals()[name] = model
    return model
