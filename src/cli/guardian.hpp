#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>

#include "cli/base.hpp"
#include "cli/descendants.hpp"
#include "cli/pipe.hpp"

namespace latchkey::cli {

/// A second process, which starts the command and ends the job with TERM and then KILL: at a
/// deadline, on request, or when this process dies. The deadline is postponed only while this
/// process runs and holds the lock, so stopping this process doesn't let the job outlive the lease.
///
/// The guardian is a subreaper, so no process of the job can cease to be its descendant. If it is
/// killed, this process inherits them. If both are killed, the kernel kills the command's group.
class Guardian {
 public:
  /// What the job consists of.
  enum class Scope { descendants, process_group };
  enum class State { running, ended, survived_kill, guardian_killed };

  /// KILL follows TERM after at most `grace`.
  Guardian(Time deadline, Duration grace, Scope scope);
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  /// Kills whatever is left of the command's group, unless dismissed.
  ~Guardian();

  /// Calls `exec` in the leader of a new process group, unless the deadline has passed. It must be
  /// async-signal-safe, and returns an errno if it fails. The result is that, or 0.
  [[nodiscard]] int start(const std::function<int()>& exec);
  /// The command's process group, and also its process. 0 before it has started.
  [[nodiscard]] pid_t group() const;

  /// False if the deadline has passed, so that the job is being ended.
  [[nodiscard]] bool postpone(Time deadline);
  [[nodiscard]] bool due() const;
  /// Sends TERM now, unless that has been done, and KILL within `grace`.
  void end_job(Duration grace);
  /// This process has had TERM. If it is then killed, as by a service manager, the job has already
  /// had its grace period, so the guardian sends KILL at once.
  void note_term();
  /// Lets the job live on after this object. Only if it is not being ended.
  void dismiss();

  // A change in any of these three sends this process SIGCHLD.

  /// If the guardian has been killed, this kills the job before it returns.
  [[nodiscard]] State state();
  /// The command's, as waitpid gives it.
  [[nodiscard]] std::optional<int> exit_status() const;
  /// The signal that has stopped the command since the last call, or 0.
  [[nodiscard]] int take_stop_signal();

 private:
  struct SharedState;
  struct Unmap {
    void operator()(SharedState* shared) const;
  };

  [[noreturn]] void run(const std::function<int()>& exec, Pipe& started) noexcept;
  [[noreturn]] void run_command(const std::function<int()>& exec) noexcept;
  bool reap();
  [[nodiscard]] bool group_exists() const;
  [[nodiscard]] bool kill_job();

  std::unique_ptr<SharedState, Unmap> shared_;
  Duration grace_;
  Scope scope_;
  Descendants descendants_;
  Pipe stop_pipe_ = make_pipe();  // This process closes it to have the job ended now.
  Pipe kill_pipe_ = make_pipe();  // Both hold both ends. The last to close sends the group KILL.
  pid_t parent_ = ::getpid();
  pid_t pid_ = -1;
  State state_ = State::running;
};

}  // namespace latchkey::cli
