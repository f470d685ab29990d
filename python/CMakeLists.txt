# The extension module: for a wheel, or, beside links to the package's sources, for the tests.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
option(GC_SELF_CONTAINED_WHEEL "Prepare for auditwheel, as scripts/build-wheel does" OFF)

Python_add_library(groupcomm-python MODULE core/buffer.c core/group.c core/handle.c
                   core/interrupt.c core/memory.c core/module.c core/operation.c core/request.c
                   core/task.c)
target_compile_definitions(groupcomm-python PRIVATE Py_LIMITED_API=0x030b0000)
target_link_libraries(groupcomm-python PRIVATE groupcomm Threads::Threads)
set(package ${CMAKE_CURRENT_BINARY_DIR}/groupcomm)
set_target_properties(groupcomm-python PROPERTIES OUTPUT_NAME _core SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(groupcomm-python gcrun)

# Whoever wants only the collectives can install them without OpenBLAS.
if(SKBUILD AND GC_BUILD_ML)
  pkg_check_modules(ml_needs QUIET openblas zlib)
  find_path(RANDOM123_INCLUDE_DIR Random123/philox.h)
  if(GC_SELF_CONTAINED_WHEEL OR (ml_needs_FOUND AND RANDOM123_INCLUDE_DIR))
    add_subdirectory(../src/ml src/ml)
  endif()
endif()

# A module of its own, so that only `import groupcomm.ml` loads OpenBLAS.
if(TARGET groupcomm-ml)
  Python_add_library(groupcomm-python-ml MODULE ml/callbacks.c ml/items.c ml/linear.c ml/loan.c
                     ml/module.c ml/store.c ml/tensor.c)
  target_compile_definitions(groupcomm-python-ml PRIVATE Py_LIMITED_API=0x030b0000)
  target_include_directories(groupcomm-python-ml PRIVATE .)
  target_link_libraries(groupcomm-python-ml PRIVATE groupcomm-ml Threads::Threads)
  set_target_properties(groupcomm-python-ml PROPERTIES OUTPUT_NAME _ml SUFFIX .abi3.so
                        LIBRARY_OUTPUT_DIRECTORY ${package})
  add_dependencies(groupcomm-python groupcomm-python-ml)
endif()

if(SKBUILD)
  # A wheel cannot hold links, so the library's file takes the name that the loader asks for.
  set_property(TARGET groupcomm PROPERTY VERSION)
  set(shipped groupcomm-python groupcomm gcrun)
  if(TARGET groupcomm-ml)
    set_property(TARGET groupcomm-ml PROPERTY VERSION)
    list(APPEND shipped groupcomm-python-ml groupcomm-ml)
  endif()
  set_target_properties(${shipped} PROPERTIES INSTALL_RPATH $ORIGIN)
  # Where pip puts CUDA 13, the parts of CUDA 12, NCCL and cuDNN.
  set(nvidia cu13 cuda_runtime cublas cusparse nccl cudnn)
  list(TRANSFORM nvidia REPLACE ".+" "$ORIGIN/../nvidia/\\0/lib")
  foreach(module IN ITEMS groupcomm-nccl groupcomm-cuda groupcomm-ml-nccl)
    if(TARGET ${module})
      add_dependencies(groupcomm-python ${module})
      list(APPEND shipped ${module})
      set_property(TARGET ${module} PROPERTY INSTALL_RPATH $ORIGIN ${nvidia})
    endif()
  endforeach()
  install(TARGETS ${shipped} RUNTIME DESTINATION groupcomm COMPONENT python
          LIBRARY DESTINATION groupcomm COMPONENT python NAMELINK_SKIP)

  if(GC_SELF_CONTAINED_WHEEL)
    # This machine's folders mean nothing on another.
    set_target_properties(${shipped} PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
    # The shared hwloc would bring libudev along, and the system's plugins could attach to it.
    set_property(TARGET PkgConfig::hwloc PROPERTY INTERFACE_LINK_LIBRARIES -l:libhwloc.a)
    target_sources(gcrun PRIVATE no_udev.c)
    # The first three are bundled, and the others' headers are compiled in.
    set(libraries libhwloc libjansson libsodium libdlpack libfabric libpmix libxxhash)
    if(TARGET groupcomm-ml)
      # The shared OpenBLAS would bring all of LAPACK and Fortran's libraries along.
      set_property(TARGET PkgConfig::blas PROPERTY INTERFACE_LINK_LIBRARIES -l:libopenblas.a)
      set_property(TARGET PkgConfig::zlib PROPERTY INTERFACE_LINK_LIBRARIES -l:libz.a)
      list(APPEND libraries libopenblas zlib1g librandom123)
    endif()
    foreach(library IN LISTS libraries)
      file(REAL_PATH /usr/share/doc/${library}-dev/copyright licence)
      install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME ${library}
              COMPONENT python)
    endforeach()
  endif()
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS groupcomm/*.py groupcomm/_torch groupcomm/ml)
  foreach(source IN LISTS sources)
    get_filename_component(name ${source} NAME)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
