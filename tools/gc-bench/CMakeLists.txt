pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

# The tests link the same objects to a collective that goes wrong.
add_library(gc-bench-objects OBJECT main.c options.c pattern.c sweep.c
            check/census.c check/check.c check/notes.c check/pair.c check/report.c check/rounds.c
            check/survey.c check/verdicts.c)
target_link_libraries(gc-bench-objects PUBLIC groupcomm PkgConfig::jansson PkgConfig::sodium m)
gc_add_program(gc-bench INSTALL SUMMARY "time and check groupcomm's collectives"
               LIBRARIES gc-bench-objects)

if(TARGET gc-cuda-and-nccl)
  get_target_property(cuda_headers gc-cuda-and-nccl INTERFACE_INCLUDE_DIRECTORIES)
  get_target_property(cuda_major gc-cuda-and-nccl GC_CUDA_MAJOR)
  get_filename_component(cuda_libraries ${CUDA_cudart_LIBRARY} DIRECTORY)
  target_sources(gc-bench-objects PRIVATE gpu.c)
  target_include_directories(gc-bench-objects SYSTEM PRIVATE ${cuda_headers})
  target_compile_definitions(gc-bench-objects PRIVATE CUDA_RUNTIME="libcudart.so.${cuda_major}")
  target_link_libraries(gc-bench-objects PUBLIC ${CMAKE_DL_LIBS})
  set_property(TARGET gc-bench APPEND PROPERTY BUILD_RPATH ${cuda_libraries})
  set_property(TARGET gc-bench APPEND PROPERTY INSTALL_RPATH ${cuda_libraries})
else()
  target_sources(gc-bench-objects PRIVATE no_gpu.c)
endif()
