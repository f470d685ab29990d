gc_add_cmocka_test(profiler LIBRARIES groupcomm test-job test-shell PkgConfig::jansson
                   Threads::Threads LABELS threads)
gc_add_cmocka_test(gcrun LIBRARIES test-shell PkgConfig::jansson)
gc_add_program(straggler SOURCES straggler.c LIBRARIES groupcomm)
add_dependencies(test.profile.gcrun gcrun actor straggler)
