gc_add_cmocka_test(links LIBRARIES groupcomm-internal)
gc_add_cmocka_test(pipes LIBRARIES groupcomm-internal)
gc_add_cmocka_test(deaths LIBRARIES test-job groupcomm)
gc_add_cmocka_test(libfabric LIBRARIES groupcomm-internal)
