latchkey_add_test(redis_test SOURCES
  acl_test.cpp clock_test.cpp cluster_identity_test.cpp connection_test.cpp host_name_test.cpp
  hostile_test.cpp inspect_test.cpp keys_test.cpp proxy_test.cpp renewal_test.cpp replicas_test.cpp
  router_test.cpp sentinel_test.cpp sentinel_votes_test.cpp server_test.cpp transfer_test.cpp)
target_sources(redis_test PRIVATE failover_test.cpp restart_test.cpp scan_test.cpp
                                  server_errors_test.cpp)
if(LATCHKEY_WITH_TLS)
  target_sources(redis_test PRIVATE tls_test.cpp)
endif()

latchkey_add_test(cluster_test SOURCES cluster_test.cpp ONE_PROCESS TIMEOUT 300)

foreach(target IN ITEMS redis_test cluster_test)
  target_compile_definitions(${target} PRIVATE MANUAL="${PROJECT_SOURCE_DIR}/docs/deployments.md")
endforeach()

# A build without TLS differs in one file, which here takes the place of the library's.
latchkey_add_test(no_tls_test SOURCES no_tls_test.cpp ${PROJECT_SOURCE_DIR}/src/net/tls_none.cpp)
target_link_options(no_tls_test PRIVATE LINKER:--allow-multiple-definition)

add_subdirectory(faults)
add_subdirectory(load)
add_subdirectory(waiting)
