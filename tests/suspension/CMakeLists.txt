gc_add_program(waiter SOURCES waiter.c LIBRARIES groupcomm-ml)
gc_add_cmocka_test(jobs LIBRARIES test-shell)
add_dependencies(test.suspension.jobs gcrun waiter)
foreach(target waiter test.suspension.jobs)
  target_compile_definitions(${target} PRIVATE TIMEOUT=4)
endforeach()

gc_add_cmocka_test(clock LIBRARIES groupcomm-internal LABELS threads)
target_link_options(test.suspension.clock PRIVATE LINKER:--wrap=getaddrinfo)
