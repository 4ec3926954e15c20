latchkey_add_test(machines_test SOURCES simulation.cpp machines_test.cpp properties_test.cpp)
