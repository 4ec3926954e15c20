# The tests of include/latchkey/detail/lock. No case needs a server or waits.
latchkey_add_test(machines_test SOURCES
  acquisition_test.cpp admission_test.cpp deadline_test.cpp engine_test.cpp failover_test.cpp key_acquire_test.cpp
  lease_test.cpp properties_test.cpp query_test.cpp release_test.cpp scheduler_test.cpp
  simulation.cpp)
set_target_properties(machines_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
