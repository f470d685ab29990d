gc_add_cmocka_test(shapes LIBRARIES groupcomm-internal)
gc_add_cmocka_test(cover LIBRARIES groupcomm-internal)
