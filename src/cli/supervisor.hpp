#pragma once

#include <chrono>

#include <latchkey/lock.hpp>

#include "cli/command.hpp"
#include "cli/signals.hpp"

namespace latchkey::cli {

/// The `LockOptions::margin` that `supervise` needs to stop a command within the lease.
std::chrono::milliseconds stopping_margin(const LockOptions& options);

struct CommandEnd {
  int status = 0;            ///< As a shell gives it.
  bool lost = false;         ///< The lock didn't last as long as the command.
  bool interrupted = false;  ///< Ctrl-C ended it.
  bool by_terminal = false;  ///< That went straight to the command, and not through us.
};

/// Runs the command for no longer than `lock` is held, standing in for it towards signals and job
/// control. Returns once all its descendants have gone. With `leave_running` it returns as soon as
/// the command itself has exited under the lock, and otherwise stops only its process group.
CommandEnd supervise(const Command& command, const Lock& lock, const LockOptions& options,
                     bool leave_running, Signals& signals);

}  // namespace latchkey::cli
