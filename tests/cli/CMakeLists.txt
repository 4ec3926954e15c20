if(NOT TARGET latchkey_cli)
  message(STATUS "Not testing the latchkey program, because LATCHKEY_BUILD_CLI is off")
  return()
endif()

latchkey_add_test(cli_test
  SOURCES arguments_test.cpp bench_test.cpp doctor_test.cpp flock_test.cpp handoff_test.cpp
          input_test.cpp list_test.cpp operations_test.cpp run_test.cpp server_options_test.cpp
          status_test.cpp stopping_test.cpp stores_test.cpp terminal_test.cpp
          ${PROJECT_SOURCE_DIR}/src/cli/duration.cpp ${PROJECT_SOURCE_DIR}/src/cli/histogram.cpp
          ${PROJECT_SOURCE_DIR}/src/cli/report.cpp)
if(TARGET latchkey::etcd)
  target_link_libraries(cli_test PRIVATE latchkey::etcd) # For etcd/gateway_proxy.hpp.
endif()
add_dependencies(cli_test latchkey_cli)
target_compile_definitions(cli_test PRIVATE
  LATCHKEY_PROGRAM="$<TARGET_FILE:latchkey_cli>"
  OPERATIONS_PAGE="${PROJECT_SOURCE_DIR}/docs/operations.md"
  $<TARGET_PROPERTY:latchkey_cli,COMPILE_DEFINITIONS>)

foreach(reference bash zsh fish man manual)
  add_test(NAME CliOptionsInStep.${reference}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/options_in_step $<TARGET_FILE:latchkey_cli> ${reference})
  set_tests_properties(CliOptionsInStep.${reference} PROPERTIES SKIP_RETURN_CODE 77 LABELS once)
endforeach()
foreach(shell bash zsh fish)
  add_test(NAME CliCompletion.${shell} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/completion.py ${shell})
  set_tests_properties(CliCompletion.${shell} PROPERTIES SKIP_RETURN_CODE 77 LABELS once)
endforeach()
