latchkey_add_test(recipes_test SOURCES
  election_test.cpp fence_guard_test.cpp metrics_test.cpp mutex_misuse_test.cpp mutex_test.cpp
  health_test.cpp observability_test.cpp round_trips_test.cpp run_once_test.cpp single_flight_test.cpp)
# Each file parses the whole library, so one translation unit is several times cheaper.
set_target_properties(recipes_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(recipes_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
