include(${PROJECT_SOURCE_DIR}/cmake/embed_lua.cmake)
foreach(folder IN ITEMS admin commands recipes topology)
  latchkey_embed_lua(redis/${folder})
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     base/*.cpp platform/*.cpp loop/*.cpp net/*.cpp client/*.cpp redis/*.cpp transfers/*.cpp admin/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(net/tls_[a-z]+|platform/(linux|portable))\\.cpp$") # Chosen below.
latchkey_add_library(latchkey EXPORT_NAME latchkey SOURCES ${sources})
target_include_directories(latchkey SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(latchkey PRIVATE latchkey::hiredis Threads::Threads)

if(LATCHKEY_PORTABLE_PLATFORM OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_sources(latchkey PRIVATE platform/portable.cpp)
  # For the other stores and the tests, which include src/. No public header depends on it.
  target_compile_definitions(latchkey PUBLIC $<BUILD_INTERFACE:LATCHKEY_DETAIL_PORTABLE>)
else()
  target_sources(latchkey PRIVATE platform/linux.cpp)
endif()

if(LATCHKEY_WITH_TLS)
  target_sources(latchkey PRIVATE net/tls_files.cpp net/tls_openssl.cpp)
  target_link_libraries(latchkey PRIVATE OpenSSL::SSL)
else()
  target_sources(latchkey PRIVATE net/tls_none.cpp)
endif()

# Three batches for the unity build. Each half of a lock's path is one, so that it can be inlined.
set_target_properties(latchkey PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources latchkey SOURCES)
foreach(source IN LISTS sources)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(RELATIVE_PATH source)
  if(source MATCHES "^(base|platform|loop|client|transfers)/")
    set(group client)
  elseif(source MATCHES "^(net/(stream|tls_)|redis/(wire|topology|commands)/)")
    set(group redis)
  else()
    set(group rest)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
