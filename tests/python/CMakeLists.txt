# A sanitized library cannot be loaded into an ordinary Python.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(GC_SANITIZE OR NOT Python_FOUND)
  message(STATUS "The Python tests are left out: they need Python's headers, and no sanitizer")
  return()
endif()
add_subdirectory(${PROJECT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/python)

set(run ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR})
gc_add_test(python.numpy COMMAND ${run} numpy test_numpy)
gc_add_test(python.torch LABELS long TIMEOUT 2400 COMMAND ${run} torch test_torch)
gc_add_test(python.elastic LABELS long TIMEOUT 1200 COMMAND ${run} torch test_elastic)
foreach(name recipes torchft finetune)
  gc_add_test(python.${name} LABELS long TIMEOUT 2400 COMMAND ${run} torch test_${name})
endforeach()
gc_add_test(python.install LABELS long TIMEOUT 900
            COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh ${PROJECT_SOURCE_DIR})
