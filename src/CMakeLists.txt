pkg_check_modules(sodium REQUIRED IMPORTED_TARGET GLOBAL libsodium)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)
# Only their headers are needed: libfabric is loaded on first use, and xxHash is inlined.
# Before 1.16, no TCP provider of libfabric survives a peer's death.
pkg_check_modules(fabric REQUIRED libfabric>=1.16)
pkg_check_modules(xxhash REQUIRED libxxhash>=0.8)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     base/*.c topology/*.c reduce/*.c control/*.c transport/*.c operators/*.c driver/*.c task/*.c)
list(FILTER sources EXCLUDE REGEX /transport/nccl/[^/]*$)
gc_add_library(groupcomm SOURCES ${sources}
               PRIVATE PkgConfig::sodium PkgConfig::jansson Threads::Threads ${CMAKE_DL_LIBS} m)
target_include_directories(groupcomm-objects SYSTEM PRIVATE
                           ${fabric_INCLUDE_DIRS} ${xxhash_INCLUDE_DIRS})
target_compile_definitions(groupcomm-objects PRIVATE GROUPCOMM_VERSION="${PROJECT_VERSION}")
target_compile_options(groupcomm-objects PRIVATE -fno-semantic-interposition)
# A lookup that has timed out leaves its thread behind, which must survive a dlclose().
target_link_options(groupcomm PRIVATE LINKER:-z,nodelete)
gc_clear_structs_quickly(groupcomm-objects)

# Only its headers, as for libfabric.
pkg_check_modules(pmix QUIET pmix>=3.1)
if(GC_WITH_PMIX AND pmix_FOUND)
  target_include_directories(groupcomm-objects SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
  set_source_files_properties(task/bootstrap/pmix_client.c PROPERTIES COMPILE_DEFINITIONS GROUPCOMM_HAS_PMIX)
else()
  message(STATUS "PMIx is left out: under mpirun and srun, tasks will need GC_DRIVER and GC_TOKEN")
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Nccl.cmake)
if(TARGET gc-cuda-and-nccl)
  add_subdirectory(transport/nccl)
endif()
