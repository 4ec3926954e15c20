latchkey_add_test(client_test SOURCES api_test.cpp client_test.cpp)
target_compile_definitions(client_test PRIVATE PACKAGE_VERSION="${PROJECT_VERSION}")
