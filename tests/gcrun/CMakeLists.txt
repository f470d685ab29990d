# Also used by the tests of the other programs.
add_library(test-shell STATIC shell.c)
target_include_directories(test-shell PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test-shell PUBLIC groupcomm PkgConfig::cmocka util)
target_compile_definitions(test-shell PRIVATE
                           PROGRAM_PATH="${PROJECT_BINARY_DIR}/bin:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

gc_add_program(actor SOURCES actor.c LIBRARIES groupcomm)

foreach(name start output signals failure elastic launchers torchrun)
  set(labels "")
  if(name STREQUAL output)
    set(labels threads)
  endif()
  gc_add_cmocka_test(${name} LIBRARIES test-shell LABELS ${labels})
  add_dependencies(test.gcrun.${name} gcrun actor)
endforeach()
target_include_directories(test.gcrun.failure PRIVATE ${PROJECT_SOURCE_DIR}/src)

gc_add_test(gcrun.listen COMMAND ${PROJECT_SOURCE_DIR}/tests/support/with-hosts 1
            ${CMAKE_CURRENT_SOURCE_DIR}/test_listen.sh $<TARGET_FILE:gcrun>)

set(gcrun_folder ${PROJECT_SOURCE_DIR}/tools/gcrun)
gc_add_cmocka_test(binding SOURCES ${gcrun_folder}/binding.c LIBRARIES groupcomm PkgConfig::hwloc)
target_include_directories(test.gcrun.binding PRIVATE ${PROJECT_SOURCE_DIR}/tools)
