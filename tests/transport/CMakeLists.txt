gc_add_cmocka_test(links LIBRARIES groupcomm-internal)
gc_add_cmocka_test(pipes LIBRARIES groupcomm-internal)
gc_add_cmocka_test(deaths LIBRARIES test-job groupcomm)

# This setting would have the tcp provider send by rendezvous.
set(rendezvous ENVIRONMENT FI_TCP_MAX_SAVED_SIZE=4096)
gc_add_test(transport.links.saved_size ${rendezvous} COMMAND test.transport.links)
gc_add_test(transport.pipes.beside_mpi ${rendezvous} COMMAND test.transport.pipes beside-mpi)
