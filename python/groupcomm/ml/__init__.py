"""The kvstore, and linear models that scikit-learn takes for its own.

This needs NumPy and OpenBLAS, which `import groupcomm` does not. Only the models need scikit-learn.
"""

import importlib
import importlib.util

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

from ._kvstore import KVStore
from ._optimisers import SGD, Adam
from ._tensors import Rows, Tensor
from ._updaters import Update

__all__ = ["SGD", "Adam", "KVStore", "Rows", "Tensor", "Update"]
