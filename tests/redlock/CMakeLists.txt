if(NOT TARGET latchkey::redlock)
  message(STATUS "Leaving out the Redlock tests: LATCHKEY_WITH_REDLOCK is off")
  return()
endif()

include(../contract/contract.cmake)
latchkey_add_contract_test(redlock_test SOURCES redlock_store.cpp LIBRARIES latchkey::redlock)
