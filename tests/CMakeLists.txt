pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# .ci/check-skips reads what the tests print, of which ctest would report only the first kilobyte.
file(WRITE ${PROJECT_BINARY_DIR}/CTestCustom.cmake
     "set(CTEST_CUSTOM_MAXIMUM_PASSED_TEST_OUTPUT_SIZE 100000000)\n")

# Builds only what the tests labelled "threads" run, for ThreadSanitizer.
add_custom_target(threads-tests)

# gc_add_test(NAME [TIMEOUT seconds] [LABELS ...] [ENVIRONMENT ...] COMMAND ...)
# A command that exits with 77 is reported as skipped. The label "long" keeps a test out of the
# quick set.
function(gc_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "LABELS;ENVIRONMENT;COMMAND")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 180)
  endif()
  if(GC_SANITIZE MATCHES address)
    list(PREPEND arg_ENVIRONMENT
         LSAN_OPTIONS=print_suppressions=0:suppressions=${PROJECT_SOURCE_DIR}/tests/leaks.supp)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77
                       LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}")
  if(threads IN_LIST arg_LABELS)
    foreach(word IN LISTS arg_COMMAND)
      string(REGEX REPLACE "^.<TARGET_FILE:(.*)>$" "\\1" word "${word}")
      if(TARGET "${word}")
        add_dependencies(threads-tests ${word})
      endif()
    endforeach()
  endif()
endfunction()

# gc_add_cmocka_test(NAME [SOURCES ...] LIBRARIES ... [options of gc_add_test])
# Builds test_NAME.c as the test FOLDER.NAME.
function(gc_add_cmocka_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "SOURCES;LIBRARIES;LABELS;ENVIRONMENT")
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE / . test ${folder}/${name})
  gc_add_program(test.${test} SOURCES test_${name}.c ${arg_SOURCES}
                 LIBRARIES ${arg_LIBRARIES} PkgConfig::cmocka m)
  target_include_directories(test.${test} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  gc_add_test(${test} TIMEOUT ${arg_TIMEOUT} LABELS ${arg_LABELS} ENVIRONMENT ${arg_ENVIRONMENT}
              COMMAND test.${test})
endfunction()

gc_add_subdirectories(.)
