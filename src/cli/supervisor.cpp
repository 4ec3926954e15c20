#include "cli/supervisor.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "cli/duration.hpp"
#include "cli/guardian.hpp"
#include "cli/report.hpp"
#include "cli/terminal.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;

/// From TERM to KILL when the lock is already gone, and a rival may be running.
constexpr detail::Duration grace_after_loss = 1s;
/// For helpers of the command, such as a `tee`, to finish by themselves once it has exited.
constexpr detail::Duration linger = 1s;
/// After KILL, until a process that is another user's or stuck in the kernel is given up on.
constexpr detail::Duration timeout_after_kill = 5s;

class Supervisor {
 public:
  Supervisor(const Lock& lock, detail::Duration grace, Signals& signals)
      : lock_{lock}, signals_{signals}, grace_{grace}, guardian_{lease_end(), grace} {}
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { take_terminal(); }

  void start(const Command& command, std::optional<std::int64_t> fence) {
    command.start(fence, group_, [this] {
      if (interactive_) terminal_.pass(our_group_, ::getpid());
      // This signal is how the command asks for the terminal, and a shell ignores it inside $(...).
      if (terminal_.was_ours()) std::signal(SIGTTIN, SIG_DFL);
      signals_.restore();
      return guardian_.register_group();
    });
  }

  Outcome finish(bool leave_running) {
    const std::stop_callback on_loss{lock_.lost(), &Signals::wake};
    while (true) {
      reap();
      follow_lease();
      if (exit_ && ::kill(-group_, 0) != 0 && errno == ESRCH) break;
      if (exit_ && !ending_ && leave_running && WIFEXITED(*exit_)) {
        guardian_.dismiss();
        break;
      }
      if (exit_ && !ending_ && now() >= linger_until_) {
        end_group(grace_, std::string{"stopping the processes that the command left behind"} +
                              (WIFEXITED(*exit_) ? "; --leave-running lets them live" : ""));
      }
      if (ending_ && now() >= guardian_.kill_time()) ::kill(-group_, SIGKILL);
      if (ending_ && now() >= give_up_at_) {
        say("some of process group " + std::to_string(group_) + " could not be killed");
        break;
      }
      const detail::Duration pause =
          std::clamp<detail::Duration>(lock_.remaining() / 8, 1ms, 250ms);
      on_signal(signals_.next(exit_ || ending_ ? 10ms : pause));
    }
    return outcome();
  }

 private:
  static detail::Time now() { return detail::Clock::now(); }

  [[nodiscard]] detail::Time lease_end() const {
    const detail::Time before = now();
    return before + lock_.remaining();
  }

  void follow_lease() {
    if (lost_) return;
    const detail::Time end = lease_end();
    const bool held = lock_.held();
    if (held && (ending_ || guardian_.postpone(end))) return;
    lost_ = true;
    end_group(guardian_.due() ? grace_ : std::min(grace_, grace_after_loss),
              "stopping the command, which must not run without the lock");
  }

  void end_group(detail::Duration grace, std::string_view why) {
    guardian_.end_group(grace);
    if (std::exchange(ending_, true)) return;
    give_up_at_ = now() + grace + timeout_after_kill;
    say(why);
  }

  void reap() {
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (WIFSTOPPED(status)) {
        if (child == group_ && !ending_) on_stop(WSTOPSIG(status));
      } else if (child == group_) {
        exit_ = status;
        linger_until_ = now() + (WIFSIGNALED(status) ? 0s : linger);
      } else if (guardian_.reaped(child) && !ending_ && !guardian_.due()) {
        end_group({}, "the guardian process was killed, so the command is killed too");
      }
    }
  }

  void on_signal(int signal) {
    if (signal == 0 || signal == SIGCHLD) return;
    if (signal == SIGCONT) return resume();
    if (signal == SIGTTIN || signal == SIGTTOU) {
      // Another program of our pipeline needs the terminal.
      if (take_terminal()) {
        interactive_ = false;
        ::kill(0, SIGCONT);
        return;
      }
      signal = SIGTSTP;
    }
    if (signal == SIGTERM) guardian_.note_term();
    ::kill(-group_, signal);
    if (signal == SIGTSTP) suspending_ = true;
    if (signal == SIGINT) interrupted_ = true;
    // A stopped command has to run to act on these.
    if (signal == SIGTERM || signal == SIGHUP) ::kill(-group_, SIGCONT);
  }

  /// The shell sees only our process group, so that has to stop when the command does.
  void on_stop(int signal) {
    const bool needs_terminal = signal == SIGTTIN || signal == SIGTTOU;
    if (needs_terminal && terminal_.pass(our_group_, group_)) return resume();
    const bool had_terminal = take_terminal();
    // Someone stopped only the command and will continue it, so this process keeps running.
    if (!std::exchange(suspending_, false) && !had_terminal && !needs_terminal) return;

    follow_lease();
    say("suspended, and not renewing the lock: the command is ended unless it is resumed within " +
        format_duration(lock_.remaining()));
    if (Signals::suspend(needs_terminal ? signal : SIGTSTP, had_terminal || needs_terminal)) return;
    if (needs_terminal) {
      return end_group(grace_,
                       "stopping the command, which waits for a terminal that it cannot get");
    }
    say("resumed at once, because there is no shell to return to");
    resume();
  }

  void resume() {
    follow_lease();
    if (interactive_) terminal_.pass(our_group_, group_);
    ::kill(-group_, SIGCONT);
  }

  bool take_terminal() { return group_ > 0 && terminal_.pass(group_, our_group_); }

  Outcome outcome() {
    const bool had_terminal = take_terminal();
    const int signal = !exit_ ? SIGKILL : WIFSIGNALED(*exit_) ? WTERMSIG(*exit_) : 0;
    if (signal == 0) return {WEXITSTATUS(*exit_), lost_};
    if (had_terminal) terminal_.restore_modes();
    return {.status = exit_code::signalled + signal,
            .lost = lost_,
            .interrupted = signal == SIGINT && (interrupted_ || had_terminal),
            .by_terminal = !interrupted_};
  }

  const Lock& lock_;
  Signals& signals_;
  const detail::Duration grace_;
  Guardian guardian_;
  Terminal terminal_;
  const pid_t our_group_ = ::getpgrp();
  pid_t group_ = -1;  // Also the command's process.
  std::optional<int> exit_;
  detail::Time linger_until_{};
  detail::Time give_up_at_{};
  bool interactive_ = Terminal::interactive();
  bool suspending_ = false;   // We have passed on SIGTSTP.
  bool interrupted_ = false;  // We have passed on SIGINT.
  bool ending_ = false;
  bool lost_ = false;
};

}  // namespace

std::chrono::milliseconds stopping_margin(const LockOptions& options) {
  const auto ttl = options.ttl.value_or(30s);
  const auto lease = options.max_hold > 0ms ? std::min(ttl, options.max_hold) : ttl;
  return std::min<std::chrono::milliseconds>(lease / 5, 12s);
}

Outcome supervise(const Command& command, const Lock& lock, const LockOptions& options,
                  bool leave_running, Signals& signals) {
  // Adopt orphans and reap them. As zombies of another parent, they would keep the group alive.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  signals.watch_job_control();
  // The rest of the margin is for KILL to take effect.
  Supervisor supervisor{lock, detail::Duration{options.margin} * 5 / 6, signals};
  supervisor.start(command, options.fencing ? std::optional{lock.fence()} : std::nullopt);
  return supervisor.finish(leave_running);
}

}  // namespace latchkey::cli
