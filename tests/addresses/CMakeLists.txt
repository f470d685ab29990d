gc_add_program(attendee SOURCES attendee.c LIBRARIES groupcomm)
add_dependencies(attendee gcrun)

function(add_address_test name)
  gc_add_test(addresses.${name} ${ARGN} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 3
              ${CMAKE_CURRENT_SOURCE_DIR}/test_jobs.sh ${name} ${PROJECT_BINARY_DIR})
endfunction()

add_address_test(late_names)
add_address_test(families)
foreach(name stale_names missing_names failover_names failover_families)
  add_address_test(${name} LABELS long)
endforeach()

gc_add_cmocka_test(without_ipv6 LIBRARIES groupcomm-internal)
target_link_options(test.addresses.without_ipv6 PRIVATE LINKER:--wrap=socket)
