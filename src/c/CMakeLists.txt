latchkey_add_library(latchkey_c EXPORT_NAME c SOURCES api.cpp)
target_link_libraries(latchkey_c PRIVATE latchkey::latchkey)
# Its users need no C++20, and its ABI outlasts the C++ libraries' minor versions.
set_target_properties(latchkey_c PROPERTIES INTERFACE_COMPILE_FEATURES "" SOVERSION 0)

# A C compiler doesn't link the C++ runtime, which an archive needs.
set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|c\\+\\+abi|m)$")
list(REMOVE_DUPLICATES runtime)
set(latchkey_cxx_runtime ${runtime} PARENT_SCOPE)
if(NOT BUILD_SHARED_LIBS)
  foreach(library IN LISTS runtime)
    target_link_libraries(latchkey_c INTERFACE $<$<LINK_LANGUAGE:C>:${library}>)
  endforeach()
endif()

# Other languages load a shared library. This one contains the core, and exports only the C API.
if(LATCHKEY_BUILD_SHARED_C AND NOT BUILD_SHARED_LIBS)
  add_library(latchkey_c_shared SHARED $<TARGET_OBJECTS:latchkey_c>)
  target_compile_options(latchkey_c PRIVATE -fvisibility=default)
  target_link_libraries(latchkey_c_shared PRIVATE latchkey::latchkey)
  set_target_properties(latchkey_c_shared PROPERTIES
    OUTPUT_NAME latchkey-c LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION 0)
  latchkey_link_shared(latchkey_c_shared ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  if(LATCHKEY_INSTALL)
    install(TARGETS latchkey_c_shared)
  endif()
endif()
