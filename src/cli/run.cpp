#include <unistd.h>

#include <array>
#include <climits>

#include <latchkey/detail/period_lock.hpp>
#include <latchkey/inspect.hpp>

#include "cli/actions.hpp"
#include "cli/duration.hpp"
#include "cli/store.hpp"
#include "cli/supervisor.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;

std::string host_and_pid() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), host.size() - 1);
  return std::string{host.data()} + ':' + std::to_string(::getpid());
}

/// Only a person is told that the lock is busy. A script has the exit status, and cron mails
/// output.
bool on_terminal() {
  return ::isatty(STDERR_FILENO) == 1;
}

class Run {
 public:
  explicit Run(const Arguments& arguments)
      : name_{arguments.name}, run_{arguments.run}, store_{open_store(arguments.store)} {
    options_.watchdog = true;
    options_.fencing = !run_.permits && store_.kind != Store::Kind::redlock;
    options_.margin = stopping_margin(options_);
    options_.owner = host_and_pid();
  }

  int execute() {
    const Command command{run_.command};
    Lock lock = acquire_if_due();
    if (lock.token().empty()) return run_.busy_code;
    if (fence_denied_) {
      say("LATCHKEY_FENCE is not set, because this user may not make fences; if it is limited to "
          "some keys, give their --prefix");
    }

    const Outcome outcome = supervise(command, lock, options_, signals_);
    if (lock.release() == ReleaseResult::lost || outcome.lost) {
      throw Failure{exit_code::lost, detail::quote(name_) +
                                         " was not held to the end; the command's status was " +
                                         std::to_string(outcome.status)};
    }
    if (outcome.interrupted) throw Interrupted{SIGINT, outcome.by_terminal};
    return outcome.status;
  }

 private:
  /// Empty if the command is not to run.
  Lock acquire_if_due() {
    Cancellation cancellation{signals_};
    std::optional<detail::PeriodLock> period;
    if (run_.once_per) period.emplace(store_.client, name_, *run_.once_per, std::nullopt, options_);

    Lock lock;
    if (!period || period->taken()) {
      lock = acquire(period ? 0ms : run_.wait, cancellation.token());
    } else if (on_terminal()) {
      say(detail::quote(name_) + " has had its run for this " + format_duration(*run_.once_per));
    }
    cancellation.finish();
    if (period && !lock.token().empty()) period->keep();
    return lock;
  }

  Lock acquire(std::chrono::milliseconds wait, const std::stop_token& stop) {
    if (on_terminal()) {
      Lock lock = attempt(0ms, stop);
      if (!lock.token().empty() || stop.stop_requested()) return lock;
      say(who_holds_it() + (wait > 0ms ? "; waiting" : ""));
      if (wait == 0ms) return lock;
    }
    return attempt(wait, stop);
  }

  Lock attempt(std::chrono::milliseconds wait, const std::stop_token& stop) {
    const Resource resource = run_.shared    ? Resource::shared(name_)
                              : run_.permits ? Resource::permit(name_, *run_.permits)
                                             : Resource{name_};
    try {
      return Lock::try_acquire_for(store_.client, resource, wait, options_, stop);
    } catch (const Error& error) {
      if (error.code() != Errc::denied || !options_.fencing) throw;
    }
    // The fence's counter is a side key. If something else was denied, this throws too.
    options_.fencing = false;
    fence_denied_ = true;
    return Lock::try_acquire_for(store_.client, resource, wait, options_, stop);
  }

  [[nodiscard]] std::string who_holds_it() const {
    try {
      return summary(name_, inspect(store_.client, name_));
    } catch (const Error&) {
      return detail::quote(name_) + " is busy";  // The wait retries, and reports a lasting error.
    }
  }

  const std::string& name_;
  const RunArguments& run_;
  Signals signals_;  // Before the client, so that no signal cuts its last releases short.
  Store store_;
  LockOptions options_ = run_.lock;
  bool fence_denied_ = false;
};

}  // namespace

int run(const Arguments& arguments) {
  return Run{arguments}.execute();
}

}  // namespace latchkey::cli
