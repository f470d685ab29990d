# As under gcrun.
set(tuning FI_TCP_MAX_RX_SIZE=1024 FI_TCP_MAX_SAVED=0)

gc_add_cmocka_test(providers SOURCES stand_in.c LIBRARIES test-stage ENVIRONMENT ${tuning})
target_include_directories(test.network.providers SYSTEM PRIVATE ${fabric_INCLUDE_DIRS})
gc_add_test(network.providers.long LABELS long ENVIRONMENT ${tuning}
            COMMAND test.network.providers slow)

gc_add_program(test.network.links SOURCES test_links.c LIBRARIES test-stage)
gc_add_test(network.links.hosts ENVIRONMENT ${tuning}
            COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 3
            ${CMAKE_CURRENT_SOURCE_DIR}/with-links $<TARGET_FILE:test.network.links>)

# FI_PROVIDER is for an MPI or NCCL here.
gc_add_test(network.beside_mpi.fabric
            ENVIRONMENT FI_PROVIDER=shm GC_PROVIDER=tcp GC_TRANSPORT=fabric
            COMMAND gcrun -n 2 $<TARGET_FILE:gc-bench> -b 1M -e 1M)
