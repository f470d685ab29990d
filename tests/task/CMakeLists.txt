foreach(name requests messages groups named codecs)
  gc_add_cmocka_test(${name} LIBRARIES test-trials)
endforeach()
gc_add_test(task.groups.exhaustive LABELS long TIMEOUT 900 ENVIRONMENT TEST_EXHAUSTIVE=1
            COMMAND test.task.groups)
gc_add_cmocka_test(events LIBRARIES test-trials LABELS threads)
gc_add_cmocka_test(threads LIBRARIES test-trials LABELS threads)
gc_add_cmocka_test(waiting LIBRARIES test-trials LABELS threads)
gc_add_cmocka_test(mailbox LIBRARIES test-pair)
