foreach(name actor collectives errors messages objects ulfm)
  gc_add_program(mpi-${name} SOURCES ${name}.c LIBRARIES groupcomm-mpi Threads::Threads)
endforeach()

function(add_mpi_test name program ranks)
  gc_add_test(mpi.${name} LABELS threads ENVIRONMENT GC_TIMEOUT=60 ${ARGN}
              COMMAND gcrun -n ${ranks} $<TARGET_FILE:mpi-${program}>)
endfunction()

add_mpi_test(collectives collectives 3)
add_mpi_test(collectives.alone collectives 1)
add_mpi_test(collectives.many collectives 9)
add_mpi_test(messages messages 3)
add_mpi_test(messages.fabric messages 2 GC_TRANSPORT=fabric)
add_mpi_test(objects objects 4)
add_mpi_test(errors errors 3)

gc_add_cmocka_test(jobs LIBRARIES test-shell LABELS threads)
add_dependencies(test.mpi.jobs gcrun mpi-actor mpi-ulfm)

# Programs outside the build cannot load a sanitized library.
if(GC_SANITIZE)
  return()
endif()

function(add_outside_test name)
  gc_add_test(mpi.${name} ${ARGN} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_outside.sh ${name}
              ${PROJECT_BINARY_DIR})
endfunction()

add_outside_test(flag)
add_outside_test(mpi4py)
add_outside_test(mpi4py_suite LABELS long TIMEOUT 900)
add_outside_test(mpich LABELS long TIMEOUT 900)
