#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "admin/admin.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {

/// One line of `doctor`.
struct Finding {
  enum class Level { ok, warn, fail };

  Level level = Level::ok;
  std::string topic;
  std::string text;  ///< Printable. What was found, and what it means for a lock.
  std::vector<std::string> nodes = {};  ///< Those that it is true of. None: the whole store.
};

/// Collects findings about nodes, and gives each once with all the nodes that it is true of.
class Findings {
 public:
  void add(Finding finding) { list_.push_back(std::move(finding)); }
  void add(const admin::NodeReport& node, Finding finding);
  [[nodiscard]] const std::vector<Finding>& list() const { return list_; }

 private:
  std::vector<Finding> list_;
};

/// What the locks will be taken with.
struct Settings {
  std::chrono::milliseconds ttl{};
  std::chrono::milliseconds restart_grace{};
  bool allow_eviction = false;
  bool wait_denied = false;
};

/// Begins the finding for a Redis that withholds INFO.
inline constexpr const char* without_info =
    "eviction, persistence and replication are unknown, and without INFO locks have no restart "
    "grace, no confirmation by replicas and no check for eviction: ";

/// Judges a store by what its nodes say.
Findings judge(Store::Kind kind, const admin::NodeReports& nodes, const Settings& settings);

// For `judge`.
Findings judge_redis(const admin::NodeReports& nodes, const Settings& settings);
Findings judge_redlock(const admin::NodeReports& nodes, const Settings& settings);
Findings judge_etcd(const admin::NodeReports& nodes);

/// One of a node's facts, printable. Empty, or 0, if it didn't give it.
std::string fact(const admin::NodeReport& node, std::string_view name);
std::int64_t numeric_fact(const admin::NodeReport& node, std::string_view name);
/// "1 replica", "2 replicas".
std::string counted(std::int64_t count, const std::string& noun);

}  // namespace latchkey::cli
