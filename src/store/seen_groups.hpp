#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <latchkey/detail/base/scheduler.hpp>
#include <latchkey/lock_info.hpp>

namespace latchkey::detail {

/// The holders of the locks on which `break_lock` has just worked. A store finds a reader by its
/// token and owner together, so without these every call would have to read all of them. Only in
/// the loop.
class SeenGroups {
 public:
  struct Seen {
    LockInfo::Kind kind;
    LockInfo::Holder holder;
    bool breakable;  ///< The store has broken another of them, so a no means that it has gone.
  };

  explicit SeenGroups(Scheduler& scheduler) : scheduler_{scheduler} {}

  /// `info` has its holders sorted by token.
  void remember(const std::string& key, LockInfo info, bool breakable) {
    std::vector<bool> taken(info.holders.size());
    groups_[key] = {std::move(info), std::move(taken), breakable};
    if (timer_.at() == never) timer_.set(scheduler_.now() + memory);
  }

  /// It gives each holder once.
  std::optional<Seen> take(const std::string& key, std::string_view token) {
    const auto found = groups_.find(key);
    if (found == groups_.end()) return std::nullopt;
    Group& group = found->second;
    const auto& holders = group.info.holders;
    const auto holder = std::partition_point(holders.begin(), holders.end(),
                                             [&](const auto& each) { return each.token < token; });
    if (holder == holders.end() || holder->token != token) return std::nullopt;
    const auto index = static_cast<std::size_t>(holder - holders.begin());
    if (group.taken[index]) return std::nullopt;
    group.taken[index] = true;
    group.used = true;
    return Seen{group.info.kind, *holder, group.breakable};
  }

 private:
  struct Group {
    LockInfo info;
    std::vector<bool> taken;
    bool breakable = false;
    bool used = true;  // Since the timer last fired.
  };

  static constexpr Millis memory{1000};

  void forget_unused() {
    for (auto each = groups_.begin(); each != groups_.end();) {
      each = std::exchange(each->second.used, false) ? std::next(each) : groups_.erase(each);
    }
    if (!groups_.empty()) timer_.set(scheduler_.now() + memory);
  }

  Scheduler& scheduler_;
  std::map<std::string, Group> groups_;
  Timer timer_{scheduler_, [this] { forget_unused(); }};
};

}  // namespace latchkey::detail
