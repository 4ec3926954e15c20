latchkey_add_test(load_test LIBRARIES latchkey::testing
  SOURCES age_test.cpp batch_test.cpp overload_test.cpp scale_test.cpp)

# It reads malloc's statistics, which the sanitizers don't keep.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  latchkey_add_test(memory_test SOURCES memory_test.cpp)
  target_compile_definitions(memory_test PRIVATE WITH_TLS=$<BOOL:${LATCHKEY_WITH_TLS}>)
endif()
