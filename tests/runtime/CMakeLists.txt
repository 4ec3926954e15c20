latchkey_add_test(runtime_test SOURCES
  api_test.cpp callback_pool_test.cpp client_test.cpp loop_test.cpp text_test.cpp)
target_compile_definitions(runtime_test PRIVATE PACKAGE_VERSION="${PROJECT_VERSION}")
