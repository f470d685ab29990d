if(GC_SANITIZE)
  return()
endif()

gc_add_test(layers.check COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_check.sh
            ${PROJECT_SOURCE_DIR}/.ci/check-layers)
