# Private servers, child processes and network faults, for the tests and the benchmark. It depends
# on neither latchkey nor GoogleTest. Include its headers as "support/<name>.hpp".
add_library(latchkey_support INTERFACE)
target_include_directories(latchkey_support INTERFACE ${PROJECT_SOURCE_DIR}/tests)
