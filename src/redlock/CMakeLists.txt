latchkey_add_library(latchkey_redlock EXPORT_NAME redlock SOURCES
  connect.cpp
  member.cpp
  poll.cpp
  quorum.cpp
  survey.cpp)
target_link_libraries(latchkey_redlock PUBLIC latchkey::latchkey)
