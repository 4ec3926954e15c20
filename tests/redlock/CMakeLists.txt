if(NOT TARGET latchkey::redlock)
  message(STATUS "Leaving out the Redlock tests: LATCHKEY_WITH_REDLOCK is off")
  return()
endif()

include(../contract/contract.cmake)
latchkey_add_contract_test(redlock_test LIBRARIES latchkey::redlock SOURCES
  age_test.cpp host_name_test.cpp majority_test.cpp minority_test.cpp races_test.cpp
  redlock_store.cpp refusal_test.cpp slow_node_test.cpp)

if(TARGET latchkey::etcd)
  target_sources(redlock_test PRIVATE choosing_test.cpp)
  target_link_libraries(redlock_test PRIVATE latchkey::etcd)
else()
  message(STATUS "Leaving out the comparison of stores: LATCHKEY_WITH_ETCD is off")
endif()
