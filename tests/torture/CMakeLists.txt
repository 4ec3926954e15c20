find_package(SQLite3 REQUIRED)

# Everything but the worker, which alone sees latchkey.
add_library(torture_harness STATIC
  checker.cpp cluster_store.cpp database.cpp etcd_store.cpp faults.cpp history.cpp
  host_name_store.cpp redis_faults.cpp scenario.cpp sentinel_store.cpp shared_state.cpp
  standalone_store.cpp workers.cpp zookeeper_store.cpp)
target_link_libraries(torture_harness PUBLIC latchkey_support SQLite::SQLite3)
target_compile_definitions(torture_harness PRIVATE TORTURE_WORKER="$<TARGET_FILE:torture_worker>")
set_target_properties(torture_harness PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(torture_worker worker.cpp)
target_link_libraries(torture_worker PRIVATE torture_harness latchkey::latchkey Threads::Threads)
set(scenarios redis redis_unfenced redis_clock host_name sentinel sentinel_stale cluster
              cluster_clocks)
foreach(store etcd redlock zookeeper)
  if(TARGET latchkey::${store})
    string(TOUPPER TORTURE_${store} definition)
    target_compile_definitions(torture_harness PUBLIC ${definition})
    target_link_libraries(torture_worker PRIVATE latchkey::${store})
    list(APPEND scenarios ${store})
  endif()
endforeach()
list(REMOVE_ITEM scenarios zookeeper) # All its faults take minutes, so its test injects one kind.

add_executable(torture main.cpp)
target_link_libraries(torture PRIVATE torture_harness)
add_dependencies(torture torture_worker)

latchkey_add_test(torture_test SOURCES checker_test.cpp controls_test.cpp LIBRARIES torture_harness)
add_dependencies(torture_test torture_worker)

add_test(NAME Torture.background_release COMMAND torture redis 2 0 0)
set_tests_properties(Torture.background_release PROPERTIES TIMEOUT 300 LABELS slow)
if(TARGET latchkey::zookeeper)
  add_test(NAME Torture.zookeeper COMMAND torture zookeeper 1 5 0 --only "break locks")
  set_tests_properties(Torture.zookeeper PROPERTIES TIMEOUT 300 LABELS slow)
endif()

# Each fault of each scenario is injected once. Workers keep the cores busy, so all but `redis` are
# labelled `slow`.
foreach(scenario IN LISTS scenarios)
  add_test(NAME Torture.${scenario} COMMAND torture ${scenario} 1 0 0)
  set_tests_properties(Torture.${scenario} PROPERTIES TIMEOUT 300)
  if(NOT scenario STREQUAL redis)
    set_tests_properties(Torture.${scenario} PROPERTIES LABELS slow)
  endif()
endforeach()
