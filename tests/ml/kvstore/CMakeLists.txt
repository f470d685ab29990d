if(TARGET cuda-stand-in AND TARGET stand-in-cudart)
  add_library(joint-stand-in MODULE joint_stand_in.c)
  get_target_property(cuda_headers gc-cuda-and-nccl INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(joint-stand-in SYSTEM PRIVATE ${cuda_headers})
  target_include_directories(joint-stand-in PRIVATE ${PROJECT_SOURCE_DIR}/src
                             ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(joint-stand-in PRIVATE groupcomm stand-in-cudart ${CMAKE_DL_LIBS})
  add_dependencies(joint-stand-in cuda-stand-in stand-in-nccl groupcomm-nccl groupcomm-ml-nccl)
  set_target_properties(joint-stand-in PROPERTIES OUTPUT_NAME groupcomm-cuda
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/joint-stand-in)
endif()

foreach(name IN ITEMS local jobs failures)
  set(test ml.kvstore.${name})
  gc_add_cmocka_test(${name} SOURCES support.c examples.c model.c
                     LIBRARIES groupcomm-ml test-job ${CMAKE_DL_LIBS} LABELS kvstore threads)
  gc_add_gpu_test(${test}.gpu groupcomm-cuda COMMAND $<TARGET_FILE:test.${test}> gpu)
  if(TARGET joint-stand-in)
    gc_add_module_test(${test}.stand-in joint-stand-in LABELS kvstore
                       ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand-in-cudart>
                       COMMAND test.${test} gpu)
  endif()
endforeach()
# The sanitizers' builds have no stand-in.
add_dependencies(test.ml.kvstore.local mock-gpu)
gc_add_module_test(ml.kvstore.local.mock-gpu mock-gpu LABELS kvstore
                   COMMAND test.ml.kvstore.local gpu)
if(TARGET joint-stand-in)
  # With the private headers, since on one card only a direct call reaches NCCL.
  gc_add_program(test.ml.kvstore.nccl SOURCES test_nccl.c support.c
                 LIBRARIES groupcomm-ml-internal test-job PkgConfig::cmocka)
  target_include_directories(test.ml.kvstore.nccl PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(test.ml.kvstore.nccl SYSTEM PRIVATE ${cuda_headers})
  add_dependencies(test.ml.kvstore.nccl joint-stand-in)
  # The variable is for the archive on the stand-ins.
  gc_add_gpu_test(ml.kvstore.nccl.gpu groupcomm-ml-nccl ENVIRONMENT STAND_IN_GPUS=3
                  COMMAND $<TARGET_FILE:test.ml.kvstore.nccl>)
  gc_add_module_test(ml.kvstore.nccl.stand-in joint-stand-in LABELS kvstore
                     ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand-in-cudart> STAND_IN_GPUS=4
                     COMMAND test.ml.kvstore.nccl)
endif()
gc_add_cmocka_test(compress LIBRARIES groupcomm-ml-internal LABELS kvstore)
gc_add_test(ml.kvstore.example LABELS kvstore
            COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/test_example.sh $<TARGET_FILE:gcrun>
                    $<TARGET_FILE:gc-kvstore-logistic>)

gc_add_cmocka_test(backups SOURCES support.c losses.c workloads.c TIMEOUT 600
                   LIBRARIES groupcomm-ml test-job ${CMAKE_DL_LIBS} LABELS kvstore threads)
foreach(transport auto fabric)
  gc_add_test(ml.kvstore.backups.long.${transport} LABELS kvstore long TIMEOUT 1800
              ENVIRONMENT GC_TRANSPORT=${transport} COMMAND test.ml.kvstore.backups 2 20)
endforeach()
gc_add_test(ml.kvstore.jobs.backups LABELS kvstore
            ENVIRONMENT GC_KVSTORE_COPIES=2 "TEST_CASE=shared memory" COMMAND test.ml.kvstore.jobs)
gc_add_program(kvstore-victim SOURCES victim.c LIBRARIES groupcomm-ml)
gc_add_program(kvstore-early-heir SOURCES early_heir.c LIBRARIES groupcomm-ml)
gc_add_test(ml.kvstore.restarts LABELS kvstore
            COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/test_restarts.sh $<TARGET_FILE:gcrun>
                    $<TARGET_FILE:kvstore-victim> $<TARGET_FILE:kvstore-early-heir>)
