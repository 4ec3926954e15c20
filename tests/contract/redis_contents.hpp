#pragma once

#include <string>
#include <vector>

#include "support/redis_server.hpp"

namespace contract {

/// For `Store::contents`.
inline std::vector<std::string> contents_of(const support::RedisServer& server,
                                            const std::string& prefix) {
  std::vector<std::string> keys = server.keys(prefix + '*');
  std::erase_if(keys, [](const std::string& key) { return key.ends_with("}:fence"); });
  return keys;
}

template <class Servers>
std::vector<std::string> contents_of_all(const Servers& servers, const std::string& prefix) {
  std::vector<std::string> keys;
  for (const support::RedisServer& server : servers) {
    for (const std::string& key : contents_of(server, prefix)) keys.push_back(key);
  }
  return keys;
}

}  // namespace contract
