# No case needs a server or waits, so one process runs them all.
latchkey_add_test(unit_test ONE_PROCESS
  SOURCES fence_guard_test.cpp scheduler_test.cpp text_test.cpp)
set_target_properties(unit_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
