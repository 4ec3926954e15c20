latchkey_add_library(latchkey_etcd EXPORT_NAME etcd SOURCES
  acquirer.cpp
  backend.cpp
  connect.cpp
  breaking.cpp
  config.cpp
  errors.cpp
  gateway.cpp
  http_connection.cpp
  http_parser.cpp
  inspect.cpp
  inventory.cpp
  lease_pool.cpp
  member.cpp
  membership.cpp
  renewer.cpp
  reply.cpp
  requests.cpp
  scan.cpp
  wait_queue.cpp)
target_link_libraries(latchkey_etcd
  PUBLIC latchkey::latchkey
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
