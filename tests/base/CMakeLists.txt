latchkey_add_test(base_test SOURCES text_test.cpp)
