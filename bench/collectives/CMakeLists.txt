# The runner compiles the loop itself, once for each contender and with the same flags. These
# objects only put the sources under the project's warnings and clang-tidy.
add_library(bench-collectives OBJECT loop.c operators.c contender_groupcomm.c)
target_link_libraries(bench-collectives PRIVATE groupcomm)

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  target_sources(bench-collectives PRIVATE contender_mpi.c untimed_mpi.c)
  target_link_libraries(bench-collectives PRIVATE MPI::MPI_C)
endif()
