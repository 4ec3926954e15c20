if(NOT TARGET latchkey::zookeeper)
  message(STATUS "Leaving out the ZooKeeper tests: LATCHKEY_WITH_ZOOKEEPER is off")
  return()
endif()

# Each program shares one server, since a JVM is slow to start.
include(../contract/contract.cmake)
latchkey_add_contract_test(zookeeper_contract_test SOURCES zookeeper_store.cpp
                           LIBRARIES latchkey::zookeeper ONE_PROCESS LABEL once TIMEOUT 300)
latchkey_add_test(zookeeper_test
                  SOURCES acl_test.cpp break_test.cpp connect_test.cpp errors_test.cpp
                          format_test.cpp lost_message_test.cpp queue_test.cpp session_test.cpp
                  LIBRARIES latchkey::zookeeper ONE_PROCESS TIMEOUT 300)

# Only scripts/check zookeeper builds and runs this one.
add_executable(zookeeper_long_test EXCLUDE_FROM_ALL ensemble_test.cpp interop_test.cpp)
target_link_libraries(zookeeper_long_test
  PRIVATE latchkey::zookeeper latchkey_support latchkey_test_main)
target_include_directories(zookeeper_long_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_precompile_headers(zookeeper_long_test REUSE_FROM latchkey_test_main)
if(TARGET latchkey_cli)
  target_sources(zookeeper_long_test PRIVATE program_test.cpp)
  add_dependencies(zookeeper_long_test latchkey_cli)
  set_source_files_properties(program_test.cpp PROPERTIES
    COMPILE_DEFINITIONS LATCHKEY_PROGRAM="$<TARGET_FILE:latchkey_cli>")
endif()
set_source_files_properties(interop_test.cpp PROPERTIES
  COMPILE_DEFINITIONS PEERS="${CMAKE_CURRENT_SOURCE_DIR}/peers")
