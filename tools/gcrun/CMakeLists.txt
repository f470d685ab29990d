pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.1)
pkg_check_modules(gcrun_jansson REQUIRED IMPORTED_TARGET jansson)

gc_add_program(gcrun INSTALL SUMMARY "run a groupcomm job on this host"
               SOURCES addresses.c binding.c environment.c job_file.c keeper.c libmpi.c lines.c
                       main.c master_port.c options.c output.c profile.c ranks.c roster.c signals.c
                       supervisor.c ${PROJECT_SOURCE_DIR}/src/base/cpu_quota.c
               LIBRARIES groupcomm PkgConfig::hwloc PkgConfig::gcrun_jansson Threads::Threads util m
                         ${CMAKE_DL_LIBS})
target_include_directories(gcrun PRIVATE ${PROJECT_SOURCE_DIR}/src)
