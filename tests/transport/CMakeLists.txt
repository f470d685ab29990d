add_library(test-pair STATIC pair.c)
target_link_libraries(test-pair PUBLIC test-simulated)

foreach(name conformance fabric reliable)
  gc_add_cmocka_test(${name} LIBRARIES test-pair)
endforeach()
gc_add_cmocka_test(deaths LIBRARIES test-job groupcomm)
gc_add_cmocka_test(libfabric LIBRARIES groupcomm-internal)
gc_add_cmocka_test(loans LIBRARIES test-job groupcomm-internal LABELS threads)
gc_add_test(transport.conformance.connected ENVIRONMENT GC_PROVIDER=ofi_rxm
            COMMAND test.transport.conformance)
