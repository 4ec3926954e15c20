# Installs the headers, the CMake package and the pkg-config files.
include(CMakePackageConfigHelpers)

get_target_property(latchkey_type latchkey TYPE)
string(COMPARE EQUAL ${latchkey_type} STATIC_LIBRARY latchkey_is_static)

configure_file(cmake/latchkey-config.cmake.in latchkey-config.cmake @ONLY)
write_basic_package_version_file(latchkey-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/latchkey-config.cmake
              ${PROJECT_BINARY_DIR}/latchkey-config-version.cmake
              cmake/latchkey-hiredis.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/latchkey)

# latchkey_install_pc(<name> <description> <required module> <flags that an archive needs>...)
#
# Other projects' libraries are given as flags, since pkg-config passes on the Cflags of every
# required module, even a private one, and no header of latchkey needs them.
function(latchkey_install_pc name description requires)
  set(library -l${name})
  if(name STREQUAL "latchkey-c" AND TARGET latchkey_c_shared)
    # With -l, the linker would take the shared library beside it.
    set(library "\${libdir}/lib${name}.a")
  endif()
  set(libs "")
  if(latchkey_is_static)
    list(JOIN ARGN " " libs)
  endif()
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
             OUTPUT_VARIABLE pc_to_prefix)
  file(RELATIVE_PATH prefix_to_lib ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
  file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/latchkey.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# latchkey_link_flags(<variable> <library>...): each is a library's path, its name or a flag.
function(latchkey_link_flags variable)
  set(flags "")
  foreach(library IN LISTS ARGN)
    if(library MATCHES "^(.*)/lib([^/.]+)[^/]*$")
      if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND flags "-L\"${CMAKE_MATCH_1}\"")
      endif()
      list(APPEND flags -l${CMAKE_MATCH_2})
    elseif(library MATCHES "^-")
      list(APPEND flags ${library})
    else()
      list(APPEND flags -l${library})
    endif()
  endforeach()
  set(${variable} ${flags} PARENT_SCOPE)
endfunction()

# latchkey_install_part(<name> <header> <the rest of latchkey_install_pc's arguments>...)
#
# For latchkey::<name>, which may not be built: then neither it nor its header is installed.
function(latchkey_install_part name header description requires)
  if(TARGET latchkey::${name})
    latchkey_install_pc(latchkey-${name} "${description}" "${requires}" ${ARGN})
  else()
    set(latchkey_unbuilt_headers ${latchkey_unbuilt_headers} latchkey/${header} PARENT_SCOPE)
  endif()
endfunction()

set(latchkey_libraries ${LATCHKEY_HIREDIS_LIBRARY})
if(LATCHKEY_WITH_TLS)
  list(APPEND latchkey_libraries ${OPENSSL_LIBRARIES})
endif()
latchkey_link_flags(latchkey_flags ${latchkey_libraries})
latchkey_install_pc(latchkey "${PROJECT_DESCRIPTION} (C++20)" "" ${latchkey_flags})

set(latchkey_core "latchkey = ${PROJECT_VERSION}")
latchkey_install_part(testing testing.hpp "A lock store in memory, for tests (C++20)" ${latchkey_core})
latchkey_install_part(redlock redlock.hpp "Distributed locks by Redlock (C++20)" ${latchkey_core})
latchkey_install_part(etcd etcd.hpp "Distributed locks on etcd (C++20)" ${latchkey_core})
latchkey_install_part(zookeeper zookeeper.hpp "Distributed locks on ZooKeeper (C++20)" ${latchkey_core})

# It doesn't require the core's module. A C program would then depend on that library's soname too,
# or with archives would get the C++ runtime before the core, which needs it.
latchkey_link_flags(latchkey_flags latchkey ${latchkey_libraries} ${latchkey_cxx_runtime})
latchkey_install_part(c latchkey.h "${PROJECT_DESCRIPTION} (C99)" "" ${latchkey_flags})

install(CODE "
  include([[${CMAKE_CURRENT_LIST_DIR}/install_headers.cmake]])
  latchkey_install_headers([[${PROJECT_SOURCE_DIR}/include]] [[${CMAKE_INSTALL_INCLUDEDIR}]]
                           ${latchkey_unbuilt_headers})")
install(FILES LICENSE TYPE DOC)
