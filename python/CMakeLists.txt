# The extension module: for a wheel, or, beside links to the package's sources, for the tests.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

Python_add_library(groupcomm-python MODULE core/buffer.c core/group.c core/handle.c
                   core/interrupt.c core/memory.c core/module.c core/operation.c core/request.c
                   core/task.c)
target_compile_definitions(groupcomm-python PRIVATE Py_LIMITED_API=0x030b0000)
target_link_libraries(groupcomm-python PRIVATE groupcomm Threads::Threads)
set(package ${CMAKE_CURRENT_BINARY_DIR}/groupcomm)
set_target_properties(groupcomm-python PROPERTIES OUTPUT_NAME _core SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(groupcomm-python gcrun)

if(SKBUILD)
  # A wheel cannot hold links, so the library's file takes the name that the loader asks for.
  set_property(TARGET groupcomm PROPERTY VERSION)
  set(shipped groupcomm-python groupcomm gcrun)
  set_target_properties(${shipped} PROPERTIES INSTALL_RPATH $ORIGIN)
  if(TARGET groupcomm-nccl)
    add_dependencies(groupcomm-python groupcomm-nccl)
    list(APPEND shipped groupcomm-nccl)
  endif()
  install(TARGETS ${shipped} RUNTIME DESTINATION groupcomm COMPONENT python
          LIBRARY DESTINATION groupcomm COMPONENT python NAMELINK_SKIP)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS groupcomm/*.py groupcomm/_torch)
  foreach(source IN LISTS sources)
    get_filename_component(name ${source} NAME)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
