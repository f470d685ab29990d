if(NOT TARGET groupcomm-cuda)
  return()
endif()

# The GPU module's own sources, with its kernels as loops and NVIDIA's libraries played by the host.
enable_language(CXX)
get_target_property(kernels groupcomm-cuda SOURCES)
list(TRANSFORM kernels PREPEND ${PROJECT_SOURCE_DIR}/src/ml/cuda/)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
                            COMPILE_OPTIONS "-O1;-g0;-ffp-contract=off")
add_library(cuda-stand-in MODULE ${kernels} stand_in/algebra.c stand_in/dnn.c stand_in/dnn_rnn.c
            stand_in/runtime.c)
target_include_directories(cuda-stand-in BEFORE PRIVATE stand_in)
target_link_libraries(cuda-stand-in PRIVATE gc-cuda-calls groupcomm-ml-internal)
target_link_options(cuda-stand-in PRIVATE LINKER:--no-undefined)
set_target_properties(cuda-stand-in PROPERTIES OUTPUT_NAME groupcomm-cuda CXX_STANDARD 17
                      CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda-stand-in)

gc_add_program(test.ml.cuda.parity SOURCES test_parity.c
               LIBRARIES groupcomm-ml-internal PkgConfig::cmocka)
target_include_directories(test.ml.cuda.parity PRIVATE ${PROJECT_SOURCE_DIR}/tests)
gc_add_gpu_test(ml.cuda.parity.gpu groupcomm-cuda LABELS kernels
                COMMAND $<TARGET_FILE:test.ml.cuda.parity>)
gc_add_module_test(ml.cuda.parity.stand-in cuda-stand-in COMMAND test.ml.cuda.parity)

set(programs ${CMAKE_CURRENT_SOURCE_DIR}/test_programs.sh $<TARGET_FILE_DIR:gc-bgd>)
gc_add_gpu_test(ml.cuda.programs.gpu groupcomm-cuda COMMAND ${programs})
gc_add_gpu_test(ml.cuda.programs.nccl.gpu groupcomm-cuda ENVIRONMENT GC_GPU_TRANSPORT=nccl
                COMMAND ${programs})
# The examples run collectives on their tensors, so they need the kvstore's joint stand-in.
if(TARGET stand-in-cudart)
  set(runtime LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand-in-cudart>)
  gc_add_module_test(ml.cuda.programs.stand-in joint-stand-in ENVIRONMENT ${runtime}
                     COMMAND ${programs})
  gc_add_module_test(ml.cuda.programs.nccl.stand-in joint-stand-in LABELS long
                     ENVIRONMENT ${runtime} GC_GPU_TRANSPORT=nccl COMMAND ${programs})
endif()
gc_add_test(ml.cuda.errors COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_errors.sh $<TARGET_FILE:gc-bgd>
            $<TARGET_FILE_DIR:cuda-stand-in>)
