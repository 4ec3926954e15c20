# Installed binaries find latchkey's shared libraries wherever the prefix is moved.
if(BUILD_SHARED_LIBS AND NOT DEFINED CMAKE_INSTALL_RPATH)
  file(RELATIVE_PATH latchkey_bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(APPLE)
    set(CMAKE_INSTALL_RPATH @loader_path)
  else()
    set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/${latchkey_bin_to_lib}")
  endif()
endif()

# latchkey_use_unity_build(<target> <files in a batch, or 0 for all>)
#
# Most of a source file's compile time goes on headers and templates that the others share, so they
# are compiled in batches, unless CMAKE_UNITY_BUILD is set to OFF.
function(latchkey_use_unity_build target batch_size)
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${batch_size})
  # GCC mistakes the sources that a unity file includes for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# latchkey_link_shared(<target> <version script>)
function(latchkey_link_shared target exports)
  if(NOT APPLE)
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
    # Callback and lookup threads are detached, and may still run after the last client has gone.
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  endif()
endfunction()

# latchkey_add_library(<target> EXPORT_NAME <name> SOURCES <file>...)
#
# Adds a library that users link as latchkey::<name>, static or shared by BUILD_SHARED_LIBS. The
# core's file is liblatchkey and any other's is liblatchkey-<name>. Each has an export file of its
# own, so that an installed core is usable without the dependencies of the optional parts.
#
# Link header-only dependencies as $<BUILD_INTERFACE:...>, so that users do not need them.
function(latchkey_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXPORT_NAME" "SOURCES")
  set(file_name latchkey)
  if(NOT arg_EXPORT_NAME STREQUAL "latchkey")
    string(APPEND file_name -${arg_EXPORT_NAME})
  endif()

  add_library(${target} ${arg_SOURCES})
  add_library(latchkey::${arg_EXPORT_NAME} ALIAS ${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR}/src)
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${arg_EXPORT_NAME}
    OUTPUT_NAME ${file_name}
    POSITION_INDEPENDENT_CODE ON
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  latchkey_use_unity_build(${target} 0)
  if(NOT APPLE)
    # Without this, position-independent code is not inlined across the library's own functions.
    target_compile_options(${target} PRIVATE
      $<$<CXX_COMPILER_ID:GNU,Clang>:-fno-semantic-interposition>)
  endif()
  if(BUILD_SHARED_LIBS)
    # As options, these come after a parent project's -fvisibility=hidden, however it was set.
    target_compile_options(${target} PRIVATE -fvisibility=default -fvisibility-inlines-hidden)
    latchkey_link_shared(${target} ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  endif()

  if(LATCHKEY_INSTALL)
    install(TARGETS ${target} EXPORT ${file_name}-targets)
    install(EXPORT ${file_name}-targets NAMESPACE latchkey::
            DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/latchkey)
  elseif(NOT PROJECT_IS_TOP_LEVEL)
    # A parent project builds only what it links.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()
