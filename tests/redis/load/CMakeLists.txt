latchkey_add_test(load_test LIBRARIES latchkey::testing
  SOURCES age_test.cpp batch_test.cpp overload_test.cpp scale_test.cpp)

# It replaces malloc, as the sanitizers do.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  latchkey_add_test(allocations_test SOURCES allocations_test.cpp memory_test.cpp)
  target_compile_definitions(allocations_test PRIVATE WITH_TLS=$<BOOL:${LATCHKEY_WITH_TLS}>)
endif()
