#include "cli/supervisor.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "cli/base.hpp"
#include "cli/duration.hpp"
#include "cli/guardian.hpp"
#include "cli/report.hpp"
#include "cli/terminal.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;

/// From TERM to KILL when the lock is already gone, and a rival may be running.
constexpr Duration grace_after_loss = 1s;
/// For helpers of the command, such as a `tee`, to finish by themselves once it has exited.
constexpr Duration linger = 1s;
/// For the rest of its group to die of the same signal, and the guardian to see that.
constexpr Duration linger_after_signal = 100ms;

class Supervisor {
 public:
  Supervisor(const Lock& lock, Duration grace, bool leave_running, Signals& signals)
      : lock_{lock},
        signals_{signals},
        grace_{grace},
        leave_running_{leave_running},
        guardian_{lease_end(), grace,
                  leave_running ? Guardian::Scope::process_group : Guardian::Scope::descendants} {}
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() { take_terminal(); }

  void start(const Command& command, std::optional<std::int64_t> fence) {
    command.start(fence, [this](const Command::Exec& exec) {
      const int error = guardian_.start([&] {
        if (interactive_) terminal_.pass(our_group_, ::getpid());
        // The command asks for the terminal with this signal, and a shell ignores it in $(...).
        if (terminal_.was_ours()) std::signal(SIGTTIN, SIG_DFL);
        signals_.restore();
        return exec();
      });
      group_ = guardian_.group();
      return error;
    });
  }

  CommandEnd finish() {
    using State = Guardian::State;
    const std::stop_callback on_loss{lock_.lost(), &Signals::wake};
    while (true) {
      const State state = guardian_.state();
      follow_command();
      follow_lease();
      if (state == State::guardian_killed) {
        say("the guardian process was killed, so the command was killed too");
      }
      if (state == State::survived_kill) say("some of the command's processes could not be killed");
      if (state != State::running) break;
      if (exit_ && !ending_ && leave_running_ && WIFEXITED(*exit_)) {
        guardian_.dismiss();
        break;
      }
      if (exit_ && !ending_ && now() >= linger_until_) {
        end_job(grace_, std::string{"stopping the processes that the command left behind"} +
                            (WIFEXITED(*exit_) ? "; --leave-running lets them live" : ""));
      }
      const Duration pause = std::clamp<Duration>(lock_.remaining() / 8, 1ms, 250ms);
      on_signal(signals_.next(exit_ || ending_ ? 10ms : pause));
    }
    return command_end();
  }

 private:
  static Time now() { return Clock::now(); }

  [[nodiscard]] Time lease_end() const {
    const Time before = now();
    return before + lock_.remaining();
  }

  void follow_lease() {
    if (lost_) return;
    const Time end = lease_end();
    const bool held = lock_.held();
    if (held && (ending_ || guardian_.postpone(end))) return;
    lost_ = true;
    end_job(guardian_.due() ? grace_ : std::min(grace_, grace_after_loss),
            "stopping the command, which must not run without the lock");
  }

  void end_job(Duration grace, std::string_view why) {
    guardian_.end_job(grace);
    if (!std::exchange(ending_, true)) say(why);
  }

  void follow_command() {
    if (exit_) return;
    exit_ = guardian_.exit_status();
    if (exit_) {
      linger_until_ = now() + (WIFSIGNALED(*exit_) ? linger_after_signal : linger);
    } else if (const int signal = guardian_.take_stop_signal(); signal != 0 && !ending_) {
      on_stop(signal);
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
      return end_job(grace_, "stopping the command, which waits for a terminal that it cannot get");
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

  CommandEnd command_end() {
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
  const Duration grace_;
  const bool leave_running_;
  Guardian guardian_;
  Terminal terminal_;
  const pid_t our_group_ = ::getpgrp();
  pid_t group_ = -1;  // Also the command's process.
  std::optional<int> exit_;
  Time linger_until_{};
  bool interactive_ = Terminal::interactive();
  bool suspending_ = false;   // We have passed on SIGTSTP.
  bool interrupted_ = false;  // We have passed on SIGINT.
  bool ending_ = false;
  bool lost_ = false;
};

}  // namespace

std::chrono::milliseconds stopping_margin(const LockOptions& options) {
  // The margin is 6 s for both default TTLs. With more, the rest of a 60 s lease would not outlast
  // a failover under Sentinel's stock settings.
  const Millis ttl = options.ttl.value_or(30s);
  const Millis lease = options.max_hold > 0ms ? std::min(ttl, options.max_hold) : ttl;
  return std::min(lease / 5, std::clamp<Millis>(ttl / 10, 6s, 12s));
}

CommandEnd supervise(const Command& command, const Lock& lock, const LockOptions& options,
                     bool leave_running, Signals& signals) {
  signals.watch_job_control();
  // The rest of the margin is for KILL to take effect.
  Supervisor supervisor{lock, Duration{options.margin} * 5 / 6, leave_running, signals};
  supervisor.start(command, options.fencing ? std::optional{lock.fence()} : std::nullopt);
  return supervisor.finish();
}

}  // namespace latchkey::cli
