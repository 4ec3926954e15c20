latchkey_add_test(waiting_test
  SOURCES queue_test.cpp connection_test.cpp async_test.cpp groups_test.cpp hand_over_test.cpp all_test.cpp)
