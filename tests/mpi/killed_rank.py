"""Usage: killed_rank.py buffers|objects. The last rank is killed, and the others finish."""

import os
import signal
import sys
from array import array

from mpi4py import MPI


def count_ranks(comm: MPI.Comm) -> int:
    if sys.argv[1] == "objects":  # These are messages, in a communicator of mpi4py's own.
        return comm.allreduce(1)
    total = array("i", [1])
    comm.Allreduce(MPI.IN_PLACE, total)
    return total[0]


comm = MPI.COMM_WORLD
step = 0
while step < 10:
    if step == 5 and MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        ranks = count_ranks(comm)
        step += 1
    except MPI.Exception:
        comm = comm.Shrink()
        step = comm.allreduce(step, MPI.MAX)
print(f"finished on {ranks} ranks")
