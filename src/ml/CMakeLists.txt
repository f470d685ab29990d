pkg_check_modules(blas REQUIRED IMPORTED_TARGET GLOBAL openblas)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/ml/(cuda|nccl)/[^/]*$")
# The parts of src/base that have no state. The last error and the clock stay libgroupcomm's.
set(base array.c cpu_quota.c failure.c module.c thread.c)
list(TRANSFORM base PREPEND ${PROJECT_SOURCE_DIR}/src/base/)
gc_add_library(groupcomm-ml SOURCES ${sources} ${base} PUBLIC groupcomm INTERNAL groupcomm
               PRIVATE PkgConfig::blas PkgConfig::zlib PkgConfig::jansson Threads::Threads
                       ${CMAKE_DL_LIBS} m)

# This copy of them has its own symbols, so that one program can link both archives.
foreach(name IN ITEMS array_grow cond_wait_until cpu_quotas_of cpu_quotas_read explain_errno
                      failure_keep_first failure_raise failure_set module_load module_open now
                      thread_join thread_start)
  target_compile_definitions(groupcomm-ml-objects PRIVATE gc_${name}=gc_ml_${name})
endforeach()
# Any other use of libgroupcomm's insides fails to link. Clang leaves a sanitizer's calls undefined.
if(NOT GC_SANITIZE)
  target_link_options(groupcomm-ml PRIVATE LINKER:--no-undefined)
endif()

# The kernels' loops vectorise only if they need not set errno or raise exceptions in order.
# Neither option changes a result.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS cpu_*.c)
set(kernel_options -fno-math-errno -fno-trapping-math)
if(NOT GC_SANITIZE)
  list(APPEND kernel_options -O3)
endif()
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "${kernel_options}")

# A thread's exit frees its default context, which must still work after a dlclose().
target_link_options(groupcomm-ml PRIVATE LINKER:-z,nodelete)

# A sanitizer cannot see into CUDA, and its runtime upsets the driver.
if(NOT GC_SANITIZE)
  add_subdirectory(cuda)
endif()
if(TARGET groupcomm-cuda AND TARGET gc-cuda-and-nccl)
  add_subdirectory(nccl)
endif()
