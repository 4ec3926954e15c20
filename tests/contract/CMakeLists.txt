# The suite is compiled once, as one file, and linked into a program for each store.
add_library(latchkey_contract OBJECT
  async_test.cpp background_release_test.cpp fence_test.cpp kinds_test.cpp lease_test.cpp list_test.cpp liveness_test.cpp
  lock_test.cpp many_test.cpp observe_test.cpp run_once_test.cpp suite.cpp transfer_test.cpp)
target_link_libraries(latchkey_contract
  PRIVATE latchkey::latchkey latchkey_support latchkey_test_main)
target_include_directories(latchkey_contract PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_precompile_headers(latchkey_contract REUSE_FROM latchkey_test_main)
set_target_properties(latchkey_contract PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

include(contract.cmake)
latchkey_add_contract_test(redis_contract_test SOURCES redis_store.cpp)

# A Cluster is slow to start, and these deployments differ from one Redis only in who gets a turn.
latchkey_add_contract_test(redis_liveness_test SOURCES redis_deployments.cpp ONE_PROCESS)
set_tests_properties(redis_liveness_test PROPERTIES ENVIRONMENT GTEST_FILTER=*.Liveness*)
