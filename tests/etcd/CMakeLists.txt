if(NOT TARGET latchkey::etcd)
  message(FATAL_ERROR "The tests need LATCHKEY_WITH_ETCD, and so nlohmann/json")
endif()

include(../contract/contract.cmake)
latchkey_add_contract_test(etcd_contract_test SOURCES etcd_store.cpp LIBRARIES latchkey::etcd
                           ONE_PROCESS TIMEOUT 300)
latchkey_add_test(etcd_test
                  SOURCES addresses_test.cpp break_test.cpp cluster_test.cpp connect_test.cpp
                          errors_test.cpp http_parser_test.cpp interop_test.cpp lease_test.cpp
                          overload_test.cpp renewal_test.cpp scan_test.cpp versions_test.cpp
                  LIBRARIES latchkey::etcd ONE_PROCESS TIMEOUT 300)
