# It takes latchkey's compiled part from the program that loads it.
add_library(hidden_library SHARED hidden_library.cpp)
target_include_directories(hidden_library PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(hidden_library PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# Not under sanitizers, which don't follow the unwinding of a cancelled thread.
latchkey_add_test(misuse_test SOURCES host_test.cpp LIBRARIES hidden_library LABEL once)

set(check ${CMAKE_CURRENT_SOURCE_DIR}/check)
add_test(NAME Misuse.GccObjects COMMAND ${check} diagnostics g++)
add_test(NAME Misuse.ClangObjects COMMAND ${check} diagnostics clang++)
add_test(NAME Misuse.OtherLayoutsFailToLink
         COMMAND ${check} layouts ${CMAKE_CXX_COMPILER} $<TARGET_FILE:latchkey>)
set_tests_properties(Misuse.GccObjects Misuse.ClangObjects Misuse.OtherLayoutsFailToLink
                     PROPERTIES LABELS slow TIMEOUT 300)
