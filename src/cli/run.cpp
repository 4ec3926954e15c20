#include <latchkey/detail/period_lock.hpp>

#include "cli/actions.hpp"
#include "cli/command_lock.hpp"
#include "cli/duration.hpp"
#include "cli/store.hpp"
#include "cli/supervisor.hpp"

namespace latchkey::cli {
namespace {

LockOptions supervised(LockOptions options) {
  options.watchdog = true;
  options.margin = stopping_margin(options);
  return options;
}

class Run {
 public:
  explicit Run(const Arguments& arguments)
      : name_{arguments.name},
        lock_{arguments.lock},
        run_{arguments.run},
        store_{open_store(arguments.store)},
        command_lock_{store_, arguments, supervised(lock_.options)} {}

  int execute() {
    const Command command{run_.command};
    Lock lock = acquire_if_due();
    if (lock.token().empty()) return lock_.busy_code;

    const detail::Time start = detail::Clock::now();
    if (lock_.verbose) say("running " + detail::quote(run_.command.front()));
    const Outcome outcome =
        supervise(command, lock, command_lock_.options(), run_.leave_running, signals_);
    const ReleaseResult release = lock.release();
    if (release == ReleaseResult::lost || outcome.lost) {
      throw Failure{exit_code::lost, detail::quote(name_) +
                                         " was not held to the end; the command's status was " +
                                         std::to_string(outcome.status)};
    }
    if (lock_.verbose && release == ReleaseResult::released) {
      say("released " + detail::quote(name_) + " after " + format_time_since(start));
    }
    if (outcome.interrupted) throw Interrupted{SIGINT, outcome.by_terminal};
    return outcome.status;
  }

 private:
  /// Empty if the command is not to run.
  Lock acquire_if_due() {
    Cancellation cancellation{signals_};
    std::optional<detail::PeriodLock> period;
    if (run_.once_per) {
      period.emplace(store_.client, name_, *run_.once_per, std::nullopt, command_lock_.options());
    }

    Lock lock;
    if (!period || period->taken()) {
      lock = command_lock_.acquire(cancellation.token());
    } else if (command_lock_.talkative()) {
      say(detail::quote(name_) + " has had its run for this " + format_duration(*run_.once_per));
    }
    cancellation.finish();
    if (period && !lock.token().empty()) period->keep();
    return lock;
  }

  const std::string& name_;
  const LockArguments& lock_;
  const RunArguments& run_;
  Signals signals_;  // Before the client, so that no signal cuts its last releases short.
  Store store_;
  CommandLock command_lock_;
};

}  // namespace

int run(const Arguments& arguments) {
  return Run{arguments}.execute();
}

}  // namespace latchkey::cli
