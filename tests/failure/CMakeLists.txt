add_library(test-stage STATIC stage.c sum.c exercise.c network.c)
target_include_directories(test-stage PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test-stage PUBLIC groupcomm-internal PkgConfig::cmocka)
target_link_options(test-stage INTERFACE LINKER:--wrap=gc_server_turn)

foreach(name loss diagnosis senders split growth guest scarcity soak)
  gc_add_cmocka_test(${name} LIBRARIES test-stage ENVIRONMENT GC_TRANSPORT=auto)
  gc_add_test(failure.${name}.fabric ENVIRONMENT GC_TRANSPORT=fabric COMMAND test.failure.${name})
endforeach()
# libfabric's tcp provider would clear 16 MiB for each of its thousands of endpoints.
set_property(TEST failure.scarcity.fabric APPEND PROPERTY ENVIRONMENT FI_TCP_MAX_RX_SIZE=1024)
# Their hundreds of jobs each end in a leak check, which takes minutes in all.
if(GC_SANITIZE)
  set_tests_properties(failure.scarcity failure.scarcity.fabric PROPERTIES LABELS long TIMEOUT 900)
endif()
target_link_libraries(test.failure.soak PRIVATE test-soak)
add_library(test-soak OBJECT soak_worker.c soak_paths.c soak_slots.c)
target_link_libraries(test-soak PUBLIC test-stage)
target_link_options(test-soak INTERFACE LINKER:--wrap=gc_mapped_close,--wrap=gc_staged_whole
  LINKER:--wrap=gc_staged_packed,--wrap=gc_staged_blocks,--wrap=gc_staged_alltoall)
target_link_options(test.failure.scarcity PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=mmap,--wrap=pthread_create)

# These choose their own hosts, and open many endpoints.
foreach(name mapped counts staged)
  gc_add_cmocka_test(${name} LIBRARIES test-stage
                     ENVIRONMENT GC_TRANSPORT=auto FI_TCP_MAX_RX_SIZE=1024)
endforeach()
target_link_options(test.failure.mapped PRIVATE
  LINKER:--wrap=gc_heap_view_extend,--wrap=gc_host_await_all,--wrap=gc_mapped_close)
target_link_options(test.failure.staged PRIVATE
  LINKER:--wrap=gc_stage_run,--wrap=gc_stages_begin_chunk)

set(with_hosts ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 3)
gc_add_program(test.failure.hosts SOURCES test_hosts.c LIBRARIES test-stage)
gc_add_test(failure.hosts COMMAND ${with_hosts} $<TARGET_FILE:test.failure.hosts>)
gc_add_program(test.failure.resets SOURCES test_resets.c LIBRARIES test-stage)
gc_add_test(failure.resets.hosts COMMAND ${with_hosts} $<TARGET_FILE:test.failure.resets>)
gc_add_test(failure.soak.hosts COMMAND ${with_hosts} $<TARGET_FILE:test.failure.soak> 30)

gc_add_program(test.failure.cuts SOURCES test_cuts.c LIBRARIES test-stage)
foreach(half cuts stalls)
  gc_add_test(failure.${half}.hosts COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 4
              $<TARGET_FILE:test.failure.cuts> ${half})
endforeach()

foreach(transport auto fabric)
  gc_add_test(failure.soak.long.${transport} LABELS long TIMEOUT 900
              ENVIRONMENT GC_TRANSPORT=${transport} COMMAND test.failure.soak 1200 2)
endforeach()
gc_add_test(failure.soak.long.hosts LABELS long TIMEOUT 900
            COMMAND ${with_hosts} $<TARGET_FILE:test.failure.soak> 1200 2)

# With "ofi_rxm", tcp takes the connected endpoints that verbs does. tests/rdma has verbs itself.
gc_add_program(test.failure.kills SOURCES test_kills.c LIBRARIES test-soak)
gc_add_test(failure.kills.fabric COMMAND test.failure.kills 8
            ENVIRONMENT GC_PROVIDER=ofi_rxm,tcp TEST_PROVIDER=tcp FI_TCP_MAX_RX_SIZE=1024)
