#pragma once

#include <sys/types.h>

#include <memory>

#include <latchkey/detail/system.hpp>

#include "cli/pipe.hpp"

namespace latchkey::cli {

/// A second process, which ends the command's process group with TERM and then KILL: at a deadline,
/// on request, or when this process dies. The deadline is put off only while this process runs and
/// holds the lock, so stopping this process doesn't let the command outlive the lease.
///
/// If both processes are killed, the kernel kills the group.
class Guardian {
 public:
  /// KILL follows TERM after at most `grace`.
  Guardian(detail::Time deadline, detail::Duration grace);
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  /// Kills whatever is left of the group.
  ~Guardian();

  /// In the command's process, before exec: puts its group under guard. False: it is too late to
  /// start.
  [[nodiscard]] bool enrol() const noexcept;

  /// False if the deadline has passed, so that the group is being ended.
  [[nodiscard]] bool put_off(detail::Time deadline);
  [[nodiscard]] bool due() const;
  /// Sends TERM now, unless that has been done, and KILL within `grace`.
  void end_group(detail::Duration grace);
  [[nodiscard]] detail::Time kill_time() const;
  /// This process has had TERM. Whoever kills it after that, such as an outer `latchkey` that has
  /// lost its lock, has given the group its grace, so KILL then comes at once.
  void note_term();

  /// To be told of each child that has been reaped. True if it was the guardian.
  bool reaped(pid_t child);

 private:
  struct Orders;
  struct Unmap {
    void operator()(Orders* orders) const;
  };

  [[noreturn]] void keep_watch() noexcept;

  std::unique_ptr<Orders, Unmap> orders_;
  detail::Duration grace_;
  Pipe lifeline_ = make_pipe();  // Only this process can write, and closes it to say "now".
  Pipe tripwire_ = make_pipe();  // Both processes hold both ends.
  pid_t parent_ = ::getpid();
  pid_t pid_ = -1;
};

}  // namespace latchkey::cli
