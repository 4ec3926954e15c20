#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/base/fault.hpp>
#include <latchkey/lock_info.hpp>

#include "store/node_report.hpp"
#include "store/scan.hpp"
#include "store/seen_groups.hpp"

namespace latchkey::detail {

/// The size limit of `LockInfo::first_waiters`.
inline constexpr std::size_t max_named_waiters = 32;
/// The size limit of `LockInfo::holders`.
inline constexpr std::size_t max_listed_holders = 50'000;

/// What `inspect`, `list`, `break_lock` and the program's `doctor` need of a store.
class Admin {
 public:
  explicit Admin(Scheduler& scheduler) : seen_groups_{scheduler} {}

  virtual void inspect(const std::string& key, Done<LockInfo> done) = 0;
  /// Sends nothing yet. Callable from any thread.
  [[nodiscard]] virtual std::shared_ptr<Scan> scan(KeyFilter filter) = 0;
  /// Releases someone else's hold, as `inspect` described it. False: it is no longer there.
  virtual void break_lock(const std::string& key, LockInfo::Kind kind,
                          const LockInfo::Holder& holder, Done<bool> done) = 0;
  /// The same, but others stay out until that holder's release, or until its lease would have
  /// ended. Meanwhile its checks and renewals fail, and `inspect` shows `placeholder`.
  virtual void replace_holder(const std::string& key, LockInfo::Kind kind,
                              const LockInfo::Holder& holder, const LockInfo::Holder& placeholder,
                              Done<bool> done) = 0;
  /// Asks each of the store's servers about itself. One that fails is in the result, with its
  /// fault.
  virtual void describe(Done<NodeReports> done) = 0;
  [[nodiscard]] virtual Denials denials() const { return {}; }
  /// Where the counter for the fences of `key` is, if it has a key. Callable from any thread.
  [[nodiscard]] virtual std::optional<std::string> fence_key(std::string_view /*key*/) const {
    return std::nullopt;
  }

  SeenGroups& seen_groups() { return seen_groups_; }

 protected:
  ~Admin() = default;

 private:
  SeenGroups seen_groups_;
};

}  // namespace latchkey::detail
