if(CURL_VERSION_STRING AND CURL_VERSION_STRING VERSION_LESS 7.80)
  message(FATAL_ERROR "latchkey::etcd needs libcurl 7.80 or later, not ${CURL_VERSION_STRING}; "
                      "configure with -DLATCHKEY_WITH_ETCD=OFF to build without it")
endif()

latchkey_add_library(latchkey_etcd EXPORT_NAME etcd SOURCES
  backend.cpp
  config.cpp
  contest.cpp
  gateway.cpp
  http.cpp
  inspect.cpp
  keeper.cpp
  leases.cpp
  members.cpp
  queue.cpp
  reply.cpp
  requests.cpp)
target_link_libraries(latchkey_etcd
  PUBLIC latchkey::latchkey
  PRIVATE CURL::libcurl ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
