include(../contract/contract.cmake)
latchkey_add_contract_test(testing_test SOURCES advance_test.cpp store_test.cpp LIBRARIES latchkey::testing)
