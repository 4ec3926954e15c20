latchkey_add_library(latchkey_testing EXPORT_NAME testing SOURCES
  advance.cpp
  backend.cpp
  lock_table.cpp
  store.cpp)
target_link_libraries(latchkey_testing PUBLIC latchkey::latchkey)
