if(GC_SANITIZE)
  return()
endif()

gc_add_program(skipping SOURCES skipping.c LIBRARIES PkgConfig::cmocka)
gc_add_test(skips.check COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_check.sh
            ${PROJECT_SOURCE_DIR}/.ci/check-skips ${CMAKE_CTEST_COMMAND} $<TARGET_FILE:skipping>
            ${PROJECT_BINARY_DIR}/CTestCustom.cmake)
