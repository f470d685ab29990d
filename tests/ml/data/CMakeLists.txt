add_library(test-scratch STATIC scratch.c)
target_include_directories(test-scratch PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test-scratch PUBLIC PkgConfig::cmocka PRIVATE PkgConfig::zlib groupcomm)

gc_add_cmocka_test(number LIBRARIES groupcomm-ml-internal)
gc_add_cmocka_test(readers LIBRARIES groupcomm-ml test-scratch)
gc_add_cmocka_test(arrays LIBRARIES test-job groupcomm-ml)
gc_add_cmocka_test(shares LIBRARIES test-job groupcomm-ml test-scratch)

# The script compiles the target itself, with clang. This object puts it under the usual checks.
add_library(fuzz-input OBJECT fuzz_input.c)
target_link_libraries(fuzz-input PRIVATE groupcomm-ml)
gc_add_test(ml.data.fuzz LABELS long TIMEOUT 300
            COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.sh ${CMAKE_CURRENT_BINARY_DIR}/fuzz 20)
