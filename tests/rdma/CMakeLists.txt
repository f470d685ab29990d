# Other folders' tests over verbs, which a job there prefers unasked.
set(in_guest ${CMAKE_CURRENT_SOURCE_DIR}/in-guest ${PROJECT_BINARY_DIR}/rdma-guest)
function(add_rdma_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ENVIRONMENT;COMMAND")
  gc_add_test(rdma.${name} LABELS long TIMEOUT 3600 ENVIRONMENT ${arg_ENVIRONMENT}
              COMMAND ${in_guest} ${arg_COMMAND})
  set_tests_properties(rdma.${name} PROPERTIES PROCESSORS 2)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT GC_SANITIZE)
  add_rdma_test(choice COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_choice.sh $<TARGET_FILE_DIR:gcrun>)
  add_rdma_test(kills ENVIRONMENT TEST_PROVIDER=verbs COMMAND $<TARGET_FILE:test.failure.kills> 200)
  add_rdma_test(soak ENVIRONMENT GC_PROVIDER=verbs GC_TRANSPORT=fabric TEST_SLOW_START=1
                COMMAND $<TARGET_FILE:test.failure.soak> 200)
  foreach(test transport.conformance operators.collectives task.messages)
    add_rdma_test(${test} ENVIRONMENT GC_PROVIDER=verbs COMMAND $<TARGET_FILE:test.${test}>)
  endforeach()
endif()
