#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "torture/history.hpp"

namespace torture {

enum class Backend { redis, etcd, redlock, zookeeper };

inline constexpr std::size_t kWorkers = 4;
inline constexpr std::size_t kMaxNames = 64;
inline constexpr int kPermits = 2;

/// The defaults that a negative control turns off. No scenario does.
struct OptOuts {
  bool watchdog = false;
  bool restart_grace = false;
  bool replicas = false;
  bool eviction_refusal = false;
  bool keep_out = false;
};

/// What the workers ask of the library. Names are numbered from 0.
struct Workload {
  Backend backend = Backend::redis;
  Millis ttl{250};
  Millis timeout{500};
  bool fencing = true;
  /// Names that writers take, and readers too if `groups`.
  std::size_t counters = 48;
  /// Use Resource::all.
  bool several = true;
  /// Use readers, and permits on one further name.
  bool groups = true;
  bool background_release = false;
  OptOuts without = {};

  std::size_t names() const { return counters + (groups ? 1 : 0); }

  std::vector<Kind> kinds() const {
    std::vector<Kind> used{Kind::exclusive};
    if (several) used.push_back(Kind::all);
    if (groups) used.insert(used.end(), {Kind::reader, Kind::permit});
    return used;
  }
};

/// A lease whose terms a fault chooses, because the workload's TTL would end before any grace.
struct LongLease {
  std::size_t worker = 0;
  Millis ttl{};
  Kind kind = Kind::exclusive;
  std::size_t name = 0;
  /// For Kind::all.
  std::size_t second_name = 0;
  /// Nothing extends it.
  bool fixed = false;
  /// Its worker gives up if the server is evicting.
  bool may_be_refused = false;
};
using LongLeases = std::vector<LongLease>;
inline constexpr std::size_t kMaxLongLeases = 6;
/// It outlasts a restart or a failover on a busy machine.
inline constexpr Millis kLongestTtl{10'000};
/// For a fault that has to outlast a lease. A busy machine still renews it in time.
inline constexpr Millis kRenewedTtl{2000};

inline std::string lock_name(std::size_t name) {
  return "torture:" + std::to_string(name);
}

}  // namespace torture
