add_library(test-trials STATIC payload.c trial.c sweep.c network.c model.c)
target_link_libraries(test-trials PUBLIC test-job test-simulated groupcomm-internal)
target_include_directories(test-trials SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})

foreach(name collectives order quantised simulated)
  gc_add_cmocka_test(${name} LIBRARIES test-trials)
  gc_add_test(operators.${name}.exhaustive LABELS long TIMEOUT 1800 ENVIRONMENT TEST_EXHAUSTIVE=1
              COMMAND test.operators.${name})
endforeach()

gc_add_program(test.operators.namespaces SOURCES test_namespaces.c LIBRARIES test-trials)
gc_add_test(operators.namespaces COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 3
            $<TARGET_FILE:test.operators.namespaces>)

gc_add_cmocka_test(kinds LIBRARIES test-trials)
gc_add_cmocka_test(arguments LIBRARIES test-trials)
# As under gcrun. Otherwise libfabric's tcp provider takes 16 MiB by itself.
gc_add_cmocka_test(memory LIBRARIES test-trials ENVIRONMENT FI_TCP_MAX_RX_SIZE=1024)
# It needs 8 GiB of memory.
gc_add_cmocka_test(huge LIBRARIES test-trials LABELS long TIMEOUT 900)

gc_add_program(projection SOURCES projection.c LIBRARIES test-trials)

gc_add_program(test.operators.ranks SOURCES test_ranks.c LIBRARIES groupcomm PkgConfig::cmocka)
target_include_directories(test.operators.ranks PRIVATE ${PROJECT_SOURCE_DIR}/tests)
# A sanitizer's own memory would be counted.
if(NOT GC_SANITIZE)
  gc_add_test(operators.ranks COMMAND gcrun -n 256 --elastic $<TARGET_FILE:test.operators.ranks>)
  gc_add_test(operators.ranks.1024 LABELS long TIMEOUT 900
              COMMAND gcrun -n 1024 --elastic $<TARGET_FILE:test.operators.ranks>)
endif()
