#pragma once

#include <string>
#include <vector>

#include <latchkey/detail/admin.hpp>

#include "cli/store.hpp"

namespace latchkey::cli {

/// One line of `doctor`.
struct Finding {
  enum class Level { ok, warn, fail };

  Level level = Level::ok;
  std::string topic;
  std::string text;  ///< Printable. What was found, and what it means for a lock.
};

/// Judges eviction, persistence and replication by what the store says about itself.
std::vector<Finding> judge(Store::Kind kind, const detail::NodeReports& nodes);

}  // namespace latchkey::cli
