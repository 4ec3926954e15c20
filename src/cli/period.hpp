#pragma once

#include <optional>
#include <string>
#include <vector>

#include <latchkey/client.hpp>
#include <latchkey/lock_info.hpp>

// Finding and resetting the period of `run --once-per`.
namespace latchkey::cli {

struct UsedPeriod {
  /// One of `detail::PeriodLock`'s keys, which no lock's name can reach.
  struct Record {
    std::string key;
    LockInfo::Holder holder;
  };

  LockInfo::Holder run;     ///< Its `remaining` is the time until the next run is due.
  bool unfinished = false;  ///< The run has failed, or is still under way.
  std::vector<Record> records;
};

/// Empty if a run is due. The job may have split its key into prefix and name in any way. Throws
/// `denied` only if the ACL hides every key where the period could be.
std::optional<UsedPeriod> find_period(const Client& client, const std::string& name);

/// Makes a run due. False: the period is no longer that run's.
bool reset_period(const Client& client, const UsedPeriod& period);

}  // namespace latchkey::cli
