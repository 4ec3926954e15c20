#pragma once

#include <array>
#include <filesystem>
#include <string>

#include "support/redis_server.hpp"
#include "support/wait.hpp"

namespace recipes {

/// A state in which a server answers, but can grant no lock.
struct Trouble {
  const char* cause;
  void (*begin)(const support::RedisServer&);
  void (*end)(const support::RedisServer&);
};

inline void lift_memory_limit(const support::RedisServer& server) {
  server.call({"CONFIG", "SET", "maxmemory", "0"});
  server.call({"CONFIG", "SET", "maxmemory-policy", "noeviction"});
}

inline std::filesystem::path snapshot_of(const support::RedisServer& server) {
  const auto setting = [&](const char* name) {
    return server.call({"CONFIG", "GET", name}).texts().at(1);
  };
  return std::filesystem::path{setting("dir")} / setting("dbfilename");
}

inline constexpr std::array troubles{
    Trouble{"OOM",
            [](const support::RedisServer& server) {
              server.call({"CONFIG", "SET", "maxmemory", "1"});
            },
            lift_memory_limit},
    Trouble{"MISCONF",
            [](const support::RedisServer& server) {
              std::filesystem::remove(snapshot_of(server));
              std::filesystem::create_directory(snapshot_of(server));
              server.call({"CONFIG", "SET", "save", "3600 1"});
              server.call({"BGSAVE"});
              support::wait_until("the save to fail",
                                  [&] { return server.info("rdb_last_bgsave_status") == "err"; });
            },
            [](const support::RedisServer& server) {
              std::filesystem::remove(snapshot_of(server));
              server.call({"CONFIG", "SET", "save", ""});
            }},
    Trouble{"could evict",
            [](const support::RedisServer& server) {
              server.call({"SETRANGE", "ballast", "50000000", "x"});
              server.call({"CONFIG", "SET", "maxmemory-policy", "volatile-lru"});
              server.call({"CONFIG", "SET", "maxmemory",
                           std::to_string(std::stoll(server.info("used_memory")) / 20 * 21)});
            },
            lift_memory_limit}};

}  // namespace recipes
