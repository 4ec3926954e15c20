latchkey_add_test(runtime_test SOURCES
  callback_pool_test.cpp client_test.cpp loop_test.cpp text_test.cpp)
