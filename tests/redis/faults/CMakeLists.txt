latchkey_add_test(faults_test
  SOURCES background_release_test.cpp fence_test.cpp fork_test.cpp guest_test.cpp lost_message_test.cpp server_test.cpp
          time_test.cpp watchdog_test.cpp
  LIBRARIES ${CMAKE_DL_LIBS})
set_target_properties(faults_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_test(NAME FenceFault.AMillionDistinctFencedNames
         COMMAND faults_test --gtest_filter=FenceFault.ManyDistinctFencedNames)
set_tests_properties(FenceFault.AMillionDistinctFencedNames PROPERTIES
  ENVIRONMENT LATCHKEY_TEST_NAMES=1000000 PASS_REGULAR_EXPRESSION "PASSED +. 1 test"
  LABELS slow TIMEOUT 600 COST 100)
