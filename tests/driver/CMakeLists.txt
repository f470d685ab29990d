gc_add_cmocka_test(scale LIBRARIES groupcomm-internal)
set(simulated_tasks tasks.c program.c invariants.c)
gc_add_cmocka_test(schedules SOURCES simulation.c ${simulated_tasks} LIBRARIES groupcomm-internal)
gc_add_cmocka_test(failover SOURCES failover.c faults.c links.c history.c ${simulated_tasks}
                   LIBRARIES groupcomm-internal)
target_link_options(test.driver.failover PRIVATE LINKER:--wrap=gc_replica_apply)
gc_add_test(driver.failover.long LABELS long TIMEOUT 3600 COMMAND test.driver.failover 1000000)
gc_add_test(driver.schedules.long LABELS long TIMEOUT 900 COMMAND test.driver.schedules 100000)
add_subdirectory(model)
