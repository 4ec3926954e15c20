latchkey_add_library(latchkey_zookeeper EXPORT_NAME zookeeper SOURCES
  backend.cpp
  connect.cpp
  breaking.cpp
  config.cpp
  connection.cpp
  empty_paths.cpp
  inspect.cpp
  late_creates.cpp
  locks.cpp
  locks_release.cpp
  locks_renewal.cpp
  paths.cpp
  queues.cpp
  reply.cpp
  requests.cpp
  session.cpp
  status.cpp)
target_link_libraries(latchkey_zookeeper PUBLIC latchkey::latchkey)
