# Programs outside the build cannot load a sanitized library.
if(GC_SANITIZE)
  return()
endif()

set(gpu_modules 0)
if(TARGET groupcomm-nccl AND TARGET groupcomm-cuda)
  set(gpu_modules 1)
endif()

set(environment CC=${CMAKE_C_COMPILER} CMAKE=${CMAKE_COMMAND} BINDIR=${CMAKE_INSTALL_BINDIR}
    LIBDIR=${CMAKE_INSTALL_LIBDIR} INCLUDEDIR=${CMAKE_INSTALL_INCLUDEDIR}
    VERSION=${PROJECT_VERSION} BUILD=${PROJECT_BINARY_DIR} CPACK=${CMAKE_CPACK_COMMAND}
    MANDIR=${CMAKE_INSTALL_MANDIR} GPU_MODULES=${gpu_modules})

function(add_install_test name)
  gc_add_test(install.${name} ${ARGN} ENVIRONMENT ${environment} COMMAND
              ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh ${name} ${CMAKE_CURRENT_BINARY_DIR}/trees)
endfunction()

add_install_test(setup)
set_tests_properties(install.setup PROPERTIES FIXTURES_SETUP installed)
set(checks programs pkg_config find_package static symbols unversioned libraries headers mpi)
if(GC_HELP2MAN)
  list(APPEND checks man_pages)
endif()
if(gpu_modules)
  list(APPEND checks gpu_modules)
endif()
foreach(name IN LISTS checks)
  add_install_test(${name})
  set_tests_properties(install.${name} PROPERTIES FIXTURES_REQUIRED installed)
endforeach()

foreach(name fetch_content deb)
  add_install_test(${name} LABELS long TIMEOUT 900)
  set_tests_properties(install.${name} PROPERTIES FIXTURES_REQUIRED installed)
endforeach()
