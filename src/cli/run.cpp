#include <latchkey/detail/recipes/period_lock.hpp>

#include "cli/actions.hpp"
#include "cli/base.hpp"
#include "cli/command_lock.hpp"
#include "cli/duration.hpp"
#include "cli/store.hpp"
#include "cli/supervisor.hpp"

namespace latchkey::cli {
namespace {

LockOptions supervised(LockOptions options) {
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
    Command command{run_.command};
    Lock lock = acquire_if_due();
    if (lock.token().empty()) return lock_.busy_code;

    command.set_held(EnclosingRuns{}.with(lock.token(), command_lock_.options().owner));
    const Time start = Clock::now();
    if (lock_.verbose) say("running " + quote(run_.command.front()));
    const CommandEnd ended = run_command(command, lock);
    const ReleaseResult release = lock.release();
    if (release == ReleaseResult::lost || ended.lost) {
      throw Failure{exit_code::lost, quote(name_) +
                                         " was not held to the end; the command's status was " +
                                         std::to_string(ended.status)};
    }
    if (lock_.verbose && release == ReleaseResult::released) {
      say("released " + quote(name_) + " after " + format_time_since(start));
    }
    if (ended.interrupted) throw Interrupted{SIGINT, ended.by_terminal};
    return ended.status;
  }

 private:
  CommandEnd run_command(const Command& command, const Lock& lock) {
    try {
      const CommandEnd ended =
          supervise(command, lock, command_lock_.options(), run_.leave_running, signals_);
      const bool failed = ended.status != 0 || ended.lost;
      if (period_ && !failed) period_->succeed();
      if (run_.retry_on_failure && failed) period_->give_back();
      return ended;
    } catch (const Failure&) {
      if (run_.retry_on_failure) period_->give_back();
      throw;
    }
  }

  /// Empty if the command is not to run.
  Lock acquire_if_due() {
    Cancellation cancellation{signals_};
    if (run_.once_per) {
      period_.emplace(store_.client, name_, detail::Schedule{name_, *run_.once_per, std::nullopt},
                      command_lock_.options());
    }

    Lock lock;
    if (!period_ || (period_->is_due() && period_->take())) {
      lock = command_lock_.acquire(cancellation.token());
    } else if (command_lock_.talkative()) {
      say(quote(name_) + " has had its run for this " + format_duration(*run_.once_per));
    }
    cancellation.finish();
    if (period_ && !lock.token().empty() && !period_->keep()) return {};
    return lock;
  }

  const std::string& name_;
  const LockArguments& lock_;
  const RunArguments& run_;
  Signals signals_;  // Before the client, so that no signal cuts its last releases short.
  Store store_;
  CommandLock command_lock_;
  std::optional<detail::PeriodLock> period_;
};

}  // namespace

int run(const Arguments& arguments) {
  return Run{arguments}.execute();
}

}  // namespace latchkey::cli
