# libmpi.so.12, with its headers and wrappers, has a folder that no loader or shell searches. The
# build tree has the same folder.
set(folder groupcomm/mpi)
set(built ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${folder})
set(installed ${CMAKE_INSTALL_LIBDIR}/${folder})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(groupcomm-mpi SHARED ${sources})
target_include_directories(groupcomm-mpi PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include)
pkg_check_modules(xxhash REQUIRED libxxhash>=0.8)
target_include_directories(groupcomm-mpi SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
target_compile_definitions(groupcomm-mpi PRIVATE XXH_INLINE_ALL)
target_compile_options(groupcomm-mpi PRIVATE -fno-plt)
gc_clear_structs_quickly(groupcomm-mpi)
target_link_libraries(groupcomm-mpi PRIVATE groupcomm Threads::Threads)
target_link_options(groupcomm-mpi PRIVATE LINKER:-z,nodelete)
if(NOT GC_SANITIZE)
  target_link_options(groupcomm-mpi PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(groupcomm-mpi PROPERTIES OUTPUT_NAME mpi SOVERSION 12
                      LIBRARY_OUTPUT_DIRECTORY ${built} INSTALL_RPATH $ORIGIN/../..)

file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} include/*.h)
foreach(header IN LISTS headers)
  configure_file(${header} ${built}/${header} COPYONLY)
endforeach()
function(add_wrapper name variable compiler)
  configure_file(wrapper.in ${built}/bin/${name} @ONLY)
endfunction()
add_wrapper(mpicc MPICH_CC cc)
add_wrapper(mpicxx MPICH_CXX c++)
configure_file(groupcomm-mpi.pc.in groupcomm-mpi.pc @ONLY)

install(TARGETS groupcomm-mpi DESTINATION ${installed})
install(DIRECTORY include ${built}/bin DESTINATION ${installed} USE_SOURCE_PERMISSIONS)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/groupcomm-mpi.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
