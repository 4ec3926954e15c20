latchkey_add_test(net_test ONE_PROCESS SOURCES
  other_clients_test.cpp survey_test.cpp url_properties_test.cpp url_test.cpp)

if(LATCHKEY_WITH_TLS AND TARGET latchkey::etcd AND TARGET latchkey::redlock
   AND TARGET latchkey::zookeeper)
  target_sources(net_test PRIVATE precedence_test.cpp secrets_test.cpp tls_wish_test.cpp)
  target_link_libraries(net_test PRIVATE latchkey::etcd latchkey::redlock latchkey::zookeeper)
else()
  message(STATUS "Leaving out the tests of URLs on every store: TLS or a store is off")
endif()
