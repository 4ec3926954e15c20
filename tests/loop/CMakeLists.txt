latchkey_add_test(loop_test SOURCES callback_pool_test.cpp loop_test.cpp)
