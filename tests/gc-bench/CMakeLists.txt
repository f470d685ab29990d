pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

gc_add_program(gc-bench-faulty SOURCES faulty_run.c LIBRARIES gc-bench-objects)
target_link_options(gc-bench-faulty PRIVATE LINKER:--wrap=gc_run)

gc_add_cmocka_test(sweep LIBRARIES groupcomm PkgConfig::jansson ENVIRONMENT
                   GCRUN=$<TARGET_FILE:gcrun> BENCH=$<TARGET_FILE:gc-bench>
                   FAULTY_BENCH=$<TARGET_FILE:gc-bench-faulty>)
add_dependencies(test.gc-bench.sweep gcrun gc-bench gc-bench-faulty)

set(check ${PROJECT_SOURCE_DIR}/tools/gc-bench/check)
gc_add_cmocka_test(rules SOURCES ${check}/rounds.c ${check}/verdicts.c LIBRARIES groupcomm)
target_include_directories(test.gc-bench.rules PRIVATE ${PROJECT_SOURCE_DIR}/tools)

gc_add_program(test.gc-bench.network SOURCES test_network.c
               LIBRARIES test-shell PkgConfig::jansson)
target_compile_definitions(test.gc-bench.network PRIVATE
                           ON_HOSTS="${CMAKE_CURRENT_SOURCE_DIR}/on-hosts")
add_dependencies(test.gc-bench.network gcrun gc-bench gc-bench-faulty)
set(with_hosts ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 4
    $<TARGET_FILE:test.gc-bench.network>)
gc_add_test(gc-bench.network COMMAND ${with_hosts})
gc_add_test(gc-bench.network.long LABELS long TIMEOUT 600 COMMAND ${with_hosts} long)
