gc_add_program(member SOURCES member.c LIBRARIES groupcomm)
gc_add_cmocka_test(variables LIBRARIES test-shell)
add_dependencies(test.launchers.variables member gcrun gc-info)
gc_add_cmocka_test(embedding LIBRARIES groupcomm Threads::Threads LABELS threads)

# Other people's launchers and libraries are not for the sanitizers to judge.
if(GC_SANITIZE)
  return()
endif()

function(add_launcher_test name)
  gc_add_test(launchers.${name} ${ARGN} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_real.sh ${name}
              ${PROJECT_BINARY_DIR})
endfunction()

add_launcher_test(mpiexec LABELS long)
add_launcher_test(torchrun LABELS long)
add_launcher_test(slurm LABELS long)
add_launcher_test(slurm_failover LABELS long)
if(GC_WITH_PMIX AND pmix_FOUND)
  add_launcher_test(mpirun)
  add_launcher_test(mpirun_hosts LABELS long)
  add_launcher_test(mpirun_addresses LABELS long)
  add_launcher_test(mpirun_failover LABELS long)
  add_launcher_test(mpirun_absentee LABELS long)
  add_launcher_test(slurm_pmix LABELS long)
endif()

gc_add_test(launchers.lightgbm LABELS long TIMEOUT 600
            COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 0
                    ${CMAKE_CURRENT_SOURCE_DIR}/test_lightgbm.sh ${PROJECT_BINARY_DIR}/bin)

find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND AND GC_WITH_PMIX AND pmix_FOUND)
  gc_add_program(mpi-member SOURCES member.c LIBRARIES groupcomm MPI::MPI_C)
  target_compile_definitions(mpi-member PRIVATE WITH_MPI)
  add_launcher_test(beside_mpi)
endif()
