# How every target is compiled, and the helpers that declare them.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
elseif(NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
  # A parent project that chose no build type still gets a fast library.
  add_compile_options($<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:C>>:-O2>)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/${bin_to_lib})

add_compile_definitions(_GNU_SOURCE)
# Contraction into fused multiply-adds would make results depend on the compiler and the CPU.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wstrict-prototypes;-ffp-contract=off>")
if(GC_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()
if(GC_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C>:-fsanitize=${GC_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${GC_SANITIZE})
endif()

# GCC would clear small structs with `rep stos`, which takes as long as a short message.
function(gc_clear_structs_quickly target)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(${target} PRIVATE -mstringop-strategy=libcall)
  endif()
endfunction()

# Adds every folder directly below the given ones that has a CMakeLists.txt.
function(gc_add_subdirectories)
  list(TRANSFORM ARGN APPEND /*/CMakeLists.txt)
  file(GLOB lists CONFIGURE_DEPENDS ${ARGN})
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# A man page is the program's --help, so the program must be able to run here.
find_program(GC_HELP2MAN help2man)
function(gc_add_man_page name summary)
  if(NOT GC_HELP2MAN OR CMAKE_CROSSCOMPILING OR GC_SANITIZE OR SKBUILD)
    return()
  endif()
  add_custom_command(TARGET ${name} POST_BUILD BYPRODUCTS ${name}.1 VERBATIM
                     COMMAND ${GC_HELP2MAN} --no-info --name=${summary} --output=${name}.1
                             "--source=groupcomm ${PROJECT_VERSION}"
                             --include=${PROJECT_SOURCE_DIR}/cmake/manual.h2m $<TARGET_FILE:${name}>)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endfunction()

# gc_add_program(NAME SOURCES ... LIBRARIES ... [INSTALL SUMMARY "for its man page"])
function(gc_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg INSTALL SUMMARY "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  if(arg_INSTALL)
    install(TARGETS ${name})
    gc_add_man_page(${name} "${arg_SUMMARY}")
  endif()
endfunction()

# Installed, an archive names the libraries that it needs by linker flags, not by this build's
# targets. Its property GC_LINK_FLAGS has them for pkg-config.
function(gc_add_static_library name public private)
  set(static ${name}-static)
  set(flags "")
  foreach(library IN LISTS private)
    if(library MATCHES "^PkgConfig::(.*)")
      list(APPEND flags ${${CMAKE_MATCH_1}_LDFLAGS})
    elseif(library STREQUAL Threads::Threads)
      list(APPEND flags -pthread)
    else()
      list(APPEND flags -l${library})
    endif()
  endforeach()
  list(TRANSFORM public APPEND -static)

  add_library(${static} STATIC $<TARGET_OBJECTS:${name}-objects>)
  add_library(GroupComm::${static} ALIAS ${static})
  get_target_property(headers ${name} INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(${static} PUBLIC ${headers})
  target_link_libraries(${static} PUBLIC ${public} PRIVATE ${flags})
  set_target_properties(${static} PROPERTIES OUTPUT_NAME ${name} GC_LINK_FLAGS "${flags}")
  install(TARGETS ${static} EXPORT GroupCommTargets)
endfunction()

# gc_add_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...] [INTERNAL ...])
# Makes the shared library NAME and the archive NAME-static, which link PUBLIC; and NAME-internal,
# with the private headers for tests and tools, which links INTERNAL. All link PRIVATE. The file
# NAME.map has the symbol versions.
function(gc_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE;INTERNAL")
  set(headers ${PROJECT_SOURCE_DIR}/include)

  add_library(${name}-objects OBJECT ${arg_SOURCES})
  target_include_directories(${name}-objects PRIVATE ${headers} ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name}-objects PRIVATE ${arg_PRIVATE})

  add_library(${name} SHARED $<TARGET_OBJECTS:${name}-objects>)
  add_library(GroupComm::${name} ALIAS ${name})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${headers}>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/groupcomm>)
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  set(map ${CMAKE_CURRENT_SOURCE_DIR}/${name}.map)
  target_link_options(${name} PRIVATE LINKER:--version-script=${map})
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${map})
  install(TARGETS ${name} EXPORT GroupCommTargets)
  if(NOT SKBUILD)
    gc_add_static_library(${name} "${arg_PUBLIC}" "${arg_PRIVATE}")
  endif()

  add_library(${name}-internal STATIC $<TARGET_OBJECTS:${name}-objects>)
  target_include_directories(${name}-internal PUBLIC ${headers} ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name}-internal PUBLIC ${arg_INTERNAL} ${arg_PRIVATE})
endfunction()
