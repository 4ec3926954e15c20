latchkey_add_test(load_test SOURCES batch_test.cpp overload_test.cpp)

# It replaces malloc, as the sanitizers do.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  latchkey_add_test(allocations_test SOURCES allocations_test.cpp)
endif()
