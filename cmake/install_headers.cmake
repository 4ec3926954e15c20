cmake_policy(VERSION 3.25)

# latchkey_install_headers(<source directory> <destination> <public header to leave out>...)
#
# Installs the public headers, and those in detail/ that they include, directly or not. It runs at
# install time, so that a changed #include needs no new configure step.
function(latchkey_install_headers source destination)
  if(NOT IS_ABSOLUTE "${destination}")
    set(destination "${CMAKE_INSTALL_PREFIX}/${destination}")
  endif()
  file(GLOB pending RELATIVE "${source}" "${source}/latchkey/*.h" "${source}/latchkey/*.hpp")
  set(seen ${ARGN})
  while(pending)
    list(POP_FRONT pending header)
    if(NOT header IN_LIST seen)
      list(APPEND seen ${header})
      cmake_path(GET header PARENT_PATH folder)
      file(INSTALL "${source}/${header}" DESTINATION "${destination}/${folder}")
      file(STRINGS "${source}/${header}" includes REGEX "^#include <latchkey/")
      list(TRANSFORM includes REPLACE "^#include <([^>]+)>.*" "\\1")
      list(APPEND pending ${includes})
    endif()
  endwhile()
  # file(INSTALL) adds to this list, from which install_manifest.txt is written.
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()
