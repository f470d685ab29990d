gc_add_cmocka_test(files LIBRARIES groupcomm-internal)
gc_add_cmocka_test(sharing LIBRARIES groupcomm-internal)

gc_add_program(quota-rank SOURCES rank.c LIBRARIES groupcomm-ml PkgConfig::blas)
add_dependencies(quota-rank gcrun)
gc_add_test(quota.cgroups COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_cgroups.sh ${PROJECT_BINARY_DIR})
