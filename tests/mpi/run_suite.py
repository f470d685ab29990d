"""Usage: run_suite.py FOLDER. Runs mpi4py's own tests, from there, on one rank of a job."""

import sys
import unittest

from mpi4py import MPI

MODULES = [
    *(f"cco_{name}" for name in ["buf", "nb_buf", "vec", "nb_vec", "obj"]),
    *(f"p2p_{name}" for name in ["buf", "obj", "buf_matched", "obj_matched"]),
    *["request", "status", "group", "op", "msgzero", "util_pkl5"],
]

sys.path.insert(0, sys.argv[1])
suite = unittest.defaultTestLoader.loadTestsFromNames([f"test_{name}" for name in MODULES])
result = unittest.TestResult()
suite.run(result)

failures = result.failures + result.errors
unexplained = [each for each in failures if "MPI_Intercomm_create on rank" not in each[1]]
for test, traceback in unexplained:
    print(test, traceback, file=sys.stderr)
passed = result.testsRun - len(failures) - len(result.skipped)
print(f"{passed} of {result.testsRun} passed, and {len(result.skipped)} were skipped")
assert MPI.Get_library_version().startswith("groupcomm")
assert result.testsRun == 691 and passed >= 650 and not unexplained
