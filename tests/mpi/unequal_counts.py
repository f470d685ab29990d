"""Rank 2 gives one element too many, and every rank prints what it is told."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
data = array("d", [1.0] * (5 if world.rank == 2 else 4))
try:
    world.Allreduce(MPI.IN_PLACE, data)
except MPI.Exception as error:
    print(error.Get_error_string())
