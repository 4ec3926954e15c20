include(${PROJECT_SOURCE_DIR}/cmake/embed_lua.cmake)
file(GLOB scripts CONFIGURE_DEPENDS redis/scripts/*.lua)
latchkey_embed_lua(${CMAKE_CURRENT_BINARY_DIR}/generated/lua_scripts.hpp ${scripts})

latchkey_add_library(latchkey EXPORT_NAME latchkey SOURCES
  dispatcher.cpp
  loop.cpp
  runtime.cpp
  system.cpp
  text.cpp
  url.cpp
  redis/backend.cpp
  redis/cluster.cpp
  redis/command.cpp
  redis/config.cpp
  redis/connection.cpp
  redis/decode.cpp
  redis/keys.cpp
  redis/locks.cpp
  redis/node.cpp
  redis/reply.cpp
  redis/router.cpp
  redis/sentinel.cpp
  redis/server_error.cpp
  redis/stream.cpp
  redis/values.cpp)
target_include_directories(latchkey SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(latchkey PRIVATE latchkey::hiredis Threads::Threads)

if(LATCHKEY_WITH_TLS)
  target_sources(latchkey PRIVATE redis/tls_openssl.cpp)
  target_link_libraries(latchkey PRIVATE OpenSSL::SSL)
else()
  target_sources(latchkey PRIVATE redis/tls_none.cpp)
endif()
