# It names no groupcomm library, so that a test may link either the shared or the internal one.
add_library(test-job STATIC job.c)
target_include_directories(test-job PRIVATE ${PROJECT_SOURCE_DIR}/include
                           PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test-job PUBLIC PkgConfig::cmocka)

add_library(test-simulated STATIC simulated.c)
target_link_libraries(test-simulated PUBLIC test-job groupcomm-internal)
target_include_directories(test-simulated SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
