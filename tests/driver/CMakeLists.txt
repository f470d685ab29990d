gc_add_cmocka_test(cuts LIBRARIES groupcomm-internal)
gc_add_cmocka_test(scale LIBRARIES groupcomm-internal)
gc_add_cmocka_test(schedules SOURCES simulation.c program.c invariants.c
                   LIBRARIES groupcomm-internal)
gc_add_test(driver.schedules.long LABELS long TIMEOUT 900 COMMAND test.driver.schedules 100000)
