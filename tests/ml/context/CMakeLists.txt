add_library(test-device STATIC fixture.c)
target_include_directories(test-device PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test-device PUBLIC groupcomm-ml PkgConfig::cmocka m)

# A GPU module made of the CPU's kernels, which runs the code that moves data between devices.
set(mock_folder ${PROJECT_BINARY_DIR}/tests/mock-gpu)
add_library(mock-gpu MODULE mock_gpu.c)
target_link_libraries(mock-gpu PRIVATE groupcomm-ml-internal)
set_target_properties(mock-gpu PROPERTIES OUTPUT_NAME groupcomm-cuda
                      LIBRARY_OUTPUT_DIRECTORY ${mock_folder})

# gc_add_module_test(NAME MODULE COMMAND ...)
# A test in which the target MODULE takes the place of the GPU module.
function(gc_add_module_test name module)
  gc_add_test(${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION
                       LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:${module}>)
endfunction()

# gc_add_device_test(NAME [SOURCES ...])
# Builds test_NAME.c, and runs it on the CPU, on the mock GPU, on the CUDA module's code over a
# stand-in for CUDA and, labelled "gpu", on a real GPU.
function(gc_add_device_test name)
  gc_add_cmocka_test(${name} ${ARGN} LIBRARIES test-device)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE / . test ${folder}/${name})
  add_dependencies(test.${test} mock-gpu)
  gc_add_gpu_test(${test}.gpu groupcomm-cuda LABELS kernels COMMAND $<TARGET_FILE:test.${test}> gpu)
  gc_add_module_test(${test}.mock-gpu mock-gpu COMMAND test.${test} gpu)
  if(TARGET groupcomm-cuda)
    gc_add_module_test(${test}.stand-in cuda-stand-in COMMAND test.${test} gpu)
  endif()
endfunction()

gc_add_device_test(context)
gc_add_cmocka_test(no_gpu LIBRARIES groupcomm-ml ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
gc_add_cmocka_test(solver LIBRARIES test-job groupcomm-ml PkgConfig::blas)
