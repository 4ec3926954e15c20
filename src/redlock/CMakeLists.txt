latchkey_add_library(latchkey_redlock EXPORT_NAME redlock SOURCES
  admin.cpp
  aggregate.cpp
  backend.cpp
  connect.cpp
  quorum.cpp
  quorum_node.cpp
  quorum_vote.cpp
  scan.cpp
  split_vote.cpp)
target_link_libraries(latchkey_redlock PUBLIC latchkey::latchkey)
