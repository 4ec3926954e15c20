#include "cli/signals.hpp"

#include <unistd.h>

#include <condition_variable>
#include <mutex>

#include "cli/base.hpp"
#include "cli/report.hpp"

namespace latchkey::cli {
namespace {

void mask_signal(int how, int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  ::pthread_sigmask(how, &set, nullptr);
}

/// Has a blocked signal take its default action on this process, and perhaps on its group.
void suffer(int signal, bool whole_group) {
  ::kill(whole_group ? 0 : ::getpid(), signal);
  mask_signal(SIG_UNBLOCK, signal);
  mask_signal(SIG_BLOCK, signal);
}

}  // namespace

int Interrupted::pass_on() const {
  if (signal == SIGINT) suffer(signal, for_our_group);
  return exit_code::signalled + signal;
}

Signals::Signals() {
  ::pthread_sigmask(SIG_SETMASK, nullptr, &original_);
  sigemptyset(&watched_);
  // While SIGCHLD is ignored, the kernel discards exit statuses.
  ignored_children_ = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD}) {
    watch(signal);
  }
  mask_signal(SIG_BLOCK, SIGPIPE);
}

void Signals::watch_job_control() {
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH}) watch(signal);
}

void Signals::watch(int signal) {
  struct sigaction action {};
  ::sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  sigaddset(&watched_, signal);
  mask_signal(SIG_BLOCK, signal);
}

int Signals::next(Duration limit) const {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec timeout{seconds.count(), (limit - seconds).count()};
  return std::max(::sigtimedwait(&watched_, nullptr, &timeout), 0);
}

void Signals::wake() {
  ::kill(::getpid(), SIGCHLD);
}

bool Signals::suspend(int signal, bool whole_group) {
  suffer(signal, whole_group);
  sigset_t pending;
  ::sigpending(&pending);
  return sigismember(&pending, SIGCONT) == 1;
}

void Signals::restore() const noexcept {
  if (ignored_children_) std::signal(SIGCHLD, SIG_IGN);
  ::pthread_sigmask(SIG_SETMASK, &original_, nullptr);
}

Cancellation::Cancellation(const Signals& signals)
    : thread_{[this, &signals] {
        while (!finished_) {
          const int signal = signals.next(std::chrono::hours{1});
          if (signal == 0 || signal == SIGCHLD) continue;
          signal_ = signal;
          source_.request_stop();
          return;
        }
      }} {}

void Cancellation::finish() {
  join();
  if (signal_ != 0) throw Interrupted{signal_};
}

void Cancellation::join() {
  if (!thread_.joinable()) return;
  finished_ = true;
  Signals::wake();
  thread_.join();
}

void sleep_for(Duration length, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock guard{mutex};
  std::condition_variable_any{}.wait_for(guard, stop, length, [] { return false; });
}

}  // namespace latchkey::cli
