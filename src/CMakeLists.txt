include(${PROJECT_SOURCE_DIR}/cmake/embed_lua.cmake)
file(GLOB scripts CONFIGURE_DEPENDS redis/scripts/*.lua)
latchkey_embed_lua(${CMAKE_CURRENT_BINARY_DIR}/generated/lua_scripts.hpp ${scripts})

latchkey_add_library(latchkey EXPORT_NAME latchkey SOURCES
  net/address.cpp
  net/resolver.cpp
  net/stream.cpp
  net/survey.cpp
  net/url.cpp
  net/url_parameters.cpp
  platform/clock.cpp
  platform/close_on_fork.cpp
  platform/system.cpp
  platform/thread.cpp
  redis/acquire.cpp
  redis/address_choice.cpp
  redis/ages.cpp
  redis/backend.cpp
  redis/batcher.cpp
  redis/cluster.cpp
  redis/cluster_seeds.cpp
  redis/command.cpp
  redis/config.cpp
  redis/connection.cpp
  redis/connection_setup.cpp
  redis/data_connection.cpp
  redis/decode.cpp
  redis/handshake.cpp
  redis/inspect_reply.cpp
  redis/inspection.cpp
  redis/inventory.cpp
  redis/inventory_cluster.cpp
  redis/inventory_sentinel.cpp
  redis/keys.cpp
  redis/locks.cpp
  redis/node.cpp
  redis/reclaim.cpp
  redis/replication.cpp
  redis/reply.cpp
  redis/reply_limits.cpp
  redis/router.cpp
  redis/safeguards.cpp
  redis/scan.cpp
  redis/sentinel.cpp
  redis/server_error.cpp
  redis/server_status.cpp
  redis/standalone.cpp
  redis/subscription.cpp
  redis/transfers.cpp
  redis/url_tuning.cpp
  redis/values.cpp
  runtime/break_lock.cpp
  runtime/callback_pool.cpp
  runtime/calls.cpp
  runtime/client_state.cpp
  runtime/handoff.cpp
  runtime/list.cpp
  runtime/loop.cpp
  runtime/request.cpp
  runtime/text.cpp
  runtime/transfers.cpp)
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
