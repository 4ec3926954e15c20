#pragma once

#include <stop_token>
#include <string>

#include <latchkey/lock.hpp>

#include "cli/arguments.hpp"
#include "cli/base.hpp"
#include "cli/enclosing_runs.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {

/// Takes the lock that a command line asks for, and tells a person what is going on meanwhile.
class CommandLock {
 public:
  /// `options` are the arguments' own, with what the subcommand adds. Both references must outlive
  /// this object.
  CommandLock(const Store& store, const Arguments& arguments, LockOptions options);

  /// Empty if the lock stays busy, or `stop` fires. Throws if a handoff's hold has ended.
  Lock acquire(const std::stop_token& stop);

  /// With the owner, and after `acquire` with the margin and whether the lock has a fence.
  [[nodiscard]] const LockOptions& options() const { return options_; }

  /// Whether to say that a lock is busy. A script has the exit status, and cron mails any output.
  [[nodiscard]] bool talkative() const;

 private:
  Lock outlast_outage(const std::stop_token& stop);
  Lock announce_and_wait(const std::stop_token& stop);
  void refuse_to_wait_for_itself() const;
  Lock attempt(Duration wait, const std::stop_token& stop);
  bool adapt_to(const Error& error);
  [[nodiscard]] Lock ask(Duration wait, const std::stop_token& stop) const;
  [[nodiscard]] Duration time_left() const;
  [[nodiscard]] std::string who_holds_it() const;

  const Store& store_;
  const std::string& name_;
  const std::optional<std::string>& handoff_;
  const LockArguments& arguments_;
  LockOptions options_;
  const EnclosingRuns enclosing_;
  Time start_{};
  bool fence_denied_ = false;
};

/// Throws the Failure for a handoff whose hold has ended.
[[noreturn]] void fail_spent_handoff(const std::string& name);

}  // namespace latchkey::cli
