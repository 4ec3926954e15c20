add_executable(run_example run_example.cpp)
target_link_libraries(run_example PRIVATE latchkey_support)

latchkey_add_test(snippets_test SOURCES snippets_test.cpp)
target_compile_definitions(snippets_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
