add_executable(example_service main.cpp)
target_link_libraries(example_service PRIVATE latchkey::latchkey Threads::Threads)

if(LATCHKEY_BUILD_TESTS)
  latchkey_add_test(example_service_test SOURCES scheduler_test.cpp LIBRARIES latchkey::testing)

  set(tests ${PROJECT_SOURCE_DIR}/tests/examples)
  latchkey_add_test(service_test SOURCES ${tests}/service_test.cpp ${tests}/service_alerts_test.cpp
                    LIBRARIES latchkey::testing LABEL slow TIMEOUT 300)
  target_include_directories(service_test PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_compile_definitions(service_test PRIVATE SERVICE="$<TARGET_FILE:example_service>"
                             ALERTS="${PROJECT_SOURCE_DIR}/packaging/prometheus/alerts.yml")
  add_dependencies(service_test example_service)
endif()
