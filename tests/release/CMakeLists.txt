gc_add_cmocka_test(files SOURCES ${PROJECT_SOURCE_DIR}/tools/gcrun/job_file.c
                                 ${PROJECT_SOURCE_DIR}/tools/gcrun/addresses.c
                   LIBRARIES groupcomm-ml PkgConfig::jansson)
target_include_directories(test.release.files PRIVATE ${PROJECT_SOURCE_DIR}/tools)
gc_add_cmocka_test(sums LIBRARIES test-job groupcomm)
foreach(name files sums)
  target_compile_definitions(test.release.${name} PRIVATE
                             RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/0.1.0")
endforeach()

# It compiles nothing of this build's, so a sanitizer would add nothing.
if(NOT GC_SANITIZE)
  gc_add_test(release.check_abi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_check_abi.sh
              ${PROJECT_SOURCE_DIR})
endif()
