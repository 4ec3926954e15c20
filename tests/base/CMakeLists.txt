latchkey_add_test(base_test SOURCES duration_test.cpp text_test.cpp)
