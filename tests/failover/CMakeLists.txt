add_library(test-workers STATIC leader.c workers.c)
target_link_libraries(test-workers PUBLIC test-stage)
set(settings GC_TRANSPORT=auto FI_TCP_MAX_RX_SIZE=1024)
set(with_hosts ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 4)

foreach(name deaths state joins)
  gc_add_cmocka_test(${name} LIBRARIES test-workers LABELS threads ENVIRONMENT ${settings})
endforeach()
gc_add_test(failover.state.fabric ENVIRONMENT GC_TRANSPORT=fabric FI_TCP_MAX_RX_SIZE=1024
            COMMAND test.failover.state)
gc_add_cmocka_test(freezes LIBRARIES test-workers ENVIRONMENT ${settings})
gc_add_cmocka_test(gcrun LIBRARIES test-shell)

gc_add_program(test.failover.partitions SOURCES test_partitions.c LIBRARIES test-workers)
gc_add_program(test.failover.job_file SOURCES test_job_file.c LIBRARIES test-shell)
gc_add_program(test.failover.soak SOURCES test_soak.c LIBRARIES test-soak test-workers)
foreach(name partitions job_file soak)
  gc_add_test(failover.${name} ENVIRONMENT ${settings}
              COMMAND ${with_hosts} $<TARGET_FILE:test.failover.${name}>)
endforeach()
gc_add_test(failover.gcrun.long LABELS long COMMAND test.failover.gcrun long)
foreach(name partitions job_file)
  gc_add_test(failover.${name}.long LABELS long ENVIRONMENT ${settings}
              COMMAND ${with_hosts} $<TARGET_FILE:test.failover.${name}> long)
endforeach()
gc_add_test(failover.soak.long LABELS long TIMEOUT 3600 ENVIRONMENT ${settings}
            COMMAND ${with_hosts} $<TARGET_FILE:test.failover.soak> 2000 2)
foreach(name gcrun job_file)
  add_dependencies(test.failover.${name} gcrun actor)
endforeach()
