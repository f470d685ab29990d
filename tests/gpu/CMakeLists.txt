# gc_add_gpu_test(NAME MODULE [LABELS ...] [ENVIRONMENT ...] COMMAND FILE ...)
# A test on a real GPU, if the target MODULE is built. The GPU archive takes all of these, and runs
# those labelled "kernels" under compute-sanitizer too.
function(gc_add_gpu_test name module)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;ENVIRONMENT;COMMAND")
  if(TARGET ${module})
    gc_add_test(${name} TIMEOUT 120 LABELS gpu ${arg_LABELS} ENVIRONMENT ${arg_ENVIRONMENT}
                COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with-gpu ${arg_COMMAND})
  endif()
endfunction()

gc_add_program(gpu-probe SOURCES probe.c LIBRARIES groupcomm)
set(loading ${CMAKE_CURRENT_SOURCE_DIR}/test_loading.sh $<TARGET_FILE:gpu-probe>
    $<TARGET_SONAME_FILE:groupcomm>)
if(NOT TARGET groupcomm-nccl)
  gc_add_test(gpu.loading COMMAND ${loading})
  return()
endif()
get_target_property(cuda_headers gc-cuda-and-nccl INTERFACE_INCLUDE_DIRECTORIES)
get_target_property(cuda_major gc-cuda-and-nccl GC_CUDA_MAJOR)

# The stand-ins bear the real libraries' names, so that LD_LIBRARY_PATH alone puts them under the
# very same module and test programs.
set(stand_ins ${PROJECT_BINARY_DIR}/tests/stand-in)
function(add_stand_in name version)
  add_library(stand-in-${name} SHARED ${ARGN})
  target_include_directories(stand-in-${name} SYSTEM PRIVATE ${cuda_headers})
  target_link_libraries(stand-in-${name} PRIVATE Threads::Threads m)
  set_target_properties(stand-in-${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${stand_ins} C_VISIBILITY_PRESET default)
endfunction()
add_stand_in(cudart ${cuda_major} stand_in/memory.c stand_in/runtime.c stand_in/streams.c)
add_stand_in(nccl 2 stand_in/nccl.c stand_in/nccl_kernel.c)
target_link_options(stand-in-cudart PRIVATE LINKER:--default-symver)
target_link_libraries(stand-in-nccl PRIVATE stand-in-cudart)

gc_add_test(gpu.loading COMMAND ${loading} $<TARGET_FILE:groupcomm-nccl> ${stand_ins})

add_library(gpu-rig STATIC rig.c)
target_include_directories(gpu-rig SYSTEM PUBLIC ${cuda_headers})
target_link_libraries(gpu-rig PUBLIC groupcomm test-job ${CUDA_cudart_LIBRARY} ${CMAKE_DL_LIBS} m)
add_dependencies(gpu-rig groupcomm-nccl stand-in-nccl)
foreach(name IN ITEMS results streams failures faults)
  gc_add_program(test.gpu.${name} SOURCES test_${name}.c LIBRARIES gpu-rig)
  # All but the first are about how threads meet.
  if(NOT name STREQUAL results)
    set(labels threads)
  endif()
  gc_add_test(gpu.${name}.stand-in LABELS ${labels} ENVIRONMENT LD_LIBRARY_PATH=${stand_ins}
              COMMAND test.gpu.${name})
endforeach()

# On a card every job takes seconds to start, so each case is a test of its own.
foreach(name IN ITEMS results streams failures)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS test_${name}.c)
  file(READ test_${name}.c text)
  string(REGEX MATCHALL "cmocka_unit_test[(][a-z0-9_]*[)]" cases "${text}")
  list(TRANSFORM cases REPLACE ".*[(]test_(.*)[)].*" "\\1")
  foreach(case IN LISTS cases)
    gc_add_gpu_test(gpu.${name}.${case} groupcomm-nccl ENVIRONMENT TEST_CASE=test_${case}
                    COMMAND $<TARGET_FILE:test.gpu.${name}>)
  endforeach()
endforeach()

set(benches ${CMAKE_CURRENT_SOURCE_DIR}/test_benches.sh $<TARGET_FILE:gcrun> $<TARGET_FILE:gc-bench>
    $<$<TARGET_EXISTS:bench-nccl>:${PROJECT_BINARY_DIR}/bin/bench-nccl>)
foreach(transport IN ITEMS staged nccl)
  gc_add_gpu_test(gpu.benches.${transport} groupcomm-nccl ENVIRONMENT GC_GPU_TRANSPORT=${transport}
                  COMMAND ${benches})
  gc_add_test(gpu.benches.${transport}.stand-in
              ENVIRONMENT LD_LIBRARY_PATH=${stand_ins} GC_GPU_TRANSPORT=${transport}
              COMMAND ${benches})
endforeach()
gc_add_test(gpu.benches.no-gpu ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
            COMMAND $<TARGET_FILE:gc-bench> --device gpu)
set_tests_properties(gpu.benches.no-gpu PROPERTIES
                     PASS_REGULAR_EXPRESSION "needs an NVIDIA driver|cannot use a GPU")

# The package is built under the same condition, but later.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(Python_FOUND AND NOT GC_SANITIZE)
  set(with_torch ${PROJECT_SOURCE_DIR}/tests/python/run ${PROJECT_BINARY_DIR} torch)
  gc_add_test(python.cuda.stand-in LABELS long TIMEOUT 900 COMMAND ${with_torch} test_cuda.StandIn)
  gc_add_test(python.cuda.host LABELS long TIMEOUT 300 COMMAND ${with_torch} test_cuda.Host)
  foreach(transport IN ITEMS staged nccl)
    foreach(case IN ITEMS operations training losses)
      gc_add_gpu_test(python.cuda.${case}.${transport} groupcomm-nccl LABELS pytorch
                      ENVIRONMENT GC_GPU_TRANSPORT=${transport}
                      COMMAND ${with_torch} test_cuda.Card.test_${case})
    endforeach()
  endforeach()
  gc_add_gpu_test(python.kvstore.cuda groupcomm-cuda LABELS pytorch
                  COMMAND ${with_torch} test_kvstore_torch.Card)
endif()

if(TARGET groupcomm-cuda AND GC_BUILD_BENCH AND with_torch)
  gc_add_test(gpu.archive TIMEOUT 600
              COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/archive/test_archive.sh ${PROJECT_BINARY_DIR})
endif()
