#pragma once

#include <sys/types.h>

#include <memory>

#include <latchkey/detail/system.hpp>

#include "cli/pipe.hpp"

namespace latchkey::cli {

/// A second process, which ends the command's process group with TERM and then KILL: at a deadline,
/// on request, or when this process dies. The deadline is postponed only while this process runs
/// and holds the lock, so stopping this process doesn't let the command outlive the lease.
///
/// If both processes are killed, the kernel kills the group.
class Guardian {
 public:
  /// KILL follows TERM after at most `grace`.
  Guardian(detail::Time deadline, detail::Duration grace);
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  /// Kills whatever is left of the group, unless dismissed.
  ~Guardian();

  /// In the command's process, before exec: puts its group under guard. False: it is too late to
  /// start.
  [[nodiscard]] bool register_group() const noexcept;

  /// False if the deadline has passed, so that the group is being ended.
  [[nodiscard]] bool postpone(detail::Time deadline);
  [[nodiscard]] bool due() const;
  /// Sends TERM now, unless that has been done, and KILL within `grace`.
  void end_group(detail::Duration grace);
  [[nodiscard]] detail::Time kill_time() const;
  /// This process has had TERM. If it is then killed, as by an outer `latchkey` that has lost its
  /// lock, the group has already had its grace period, so the guardian sends KILL at once.
  void note_term();

  /// Lets the group live on after this object. Only if the group is not being ended.
  void dismiss();

  /// To be told of each child that has been reaped. True if it was the guardian.
  bool reaped(pid_t child);

 private:
  struct SharedState;
  struct Unmap {
    void operator()(SharedState* shared) const;
  };

  [[noreturn]] void run() noexcept;

  std::unique_ptr<SharedState, Unmap> shared_;
  detail::Duration grace_;
  Pipe stop_pipe_ = make_pipe();  // This process closes it to have the group ended now.
  Pipe kill_pipe_ = make_pipe();  // Both hold both ends. The last to close sends the group KILL.
  pid_t parent_ = ::getpid();
  pid_t pid_ = -1;
};

}  // namespace latchkey::cli
