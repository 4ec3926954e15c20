if(NOT TARGET latchkey_cli)
  message(STATUS "Not testing the latchkey program, because LATCHKEY_BUILD_CLI is off")
  return()
endif()

latchkey_add_test(cli_test
  SOURCES arguments_test.cpp doctor_test.cpp run_test.cpp status_test.cpp stopping_test.cpp
          bench_test.cpp flock_test.cpp server_options_test.cpp
          ${PROJECT_SOURCE_DIR}/src/cli/histogram.cpp
          stores_test.cpp terminal_test.cpp
          ${PROJECT_SOURCE_DIR}/src/cli/duration.cpp ${PROJECT_SOURCE_DIR}/src/cli/report.cpp)
if(TARGET latchkey::etcd)
  target_link_libraries(cli_test PRIVATE latchkey::etcd) # For etcd/gateway_proxy.hpp.
endif()
add_dependencies(cli_test latchkey_cli)
target_compile_definitions(cli_test PRIVATE
  LATCHKEY_PROGRAM="$<TARGET_FILE:latchkey_cli>"
  $<TARGET_PROPERTY:latchkey_cli,COMPILE_DEFINITIONS>)
