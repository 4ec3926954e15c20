#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/latchkey.hpp>

namespace service {

using namespace std::chrono_literals;

struct Job {
  std::string name;
  std::chrono::milliseconds period;
  /// Sends `fence` with each write. When `lost` fires it throws at once, which gives the period
  /// back for the next leader.
  std::function<void(std::int64_t fence, const std::stop_token& lost)> run;
};

struct Settings {
  std::string instance;
  /// How long the other copies wait for one that has died.
  std::chrono::milliseconds ttl = 10s;
  /// How many exports may run at once, over all copies. A deploy may change it.
  int exports = 2;
  std::function<void(const std::string&)> log = [](const std::string&) {};
};

/// False, and at once, when `stop` fires.
inline bool sleep_for(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock guard{mutex};
  return !std::condition_variable_any{}.wait_for(guard, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

/// One copy of the service. Every copy serves reports and exports; the leader also runs the jobs.
class Scheduler {
 public:
  Scheduler(const latchkey::Client& client, Settings settings, std::vector<Job> jobs)
      : client_{client},
        settings_{std::move(settings)},
        jobs_{std::move(jobs)},
        election_{client, "leader", {.ttl = settings_.ttl}} {}

  /// Campaigns and leads until `stop` fires. A job that is under way then still ends.
  void run(const std::stop_token& stop) const {
    while (const auto leadership = election_.campaign(settings_.instance, stop)) {
      settings_.log("leads " + std::to_string(leadership->fence()));
      do {
        run_due_jobs(*leadership);
      } while (sleep_for(100ms, leadership->stop_token()));
      settings_.log(leadership->held() ? "resigns" : "is deposed");
    }
  }

  /// The store knows what is due, so a new leader goes on where the last one stopped.
  void run_due_jobs(const latchkey::Leadership& leadership) const {
    const latchkey::RunOnceOptions options{
        .lock = {.ttl = settings_.ttl, .owner = settings_.instance}, .give_back_on_throw = true};
    for (const Job& job : jobs_) {
      if (leadership.stop_token().stop_requested()) return;
      const auto run = [&] {
        settings_.log("runs " + job.name);
        job.run(leadership.fence(), leadership.lost());
      };
      try {
        latchkey::run_once(client_, "job:" + job.name, job.period, run, options);
      } catch (const std::exception& error) {
        settings_.log("will retry " + job.name + ": " + error.what());
      }
    }
  }

  /// When each job last ran. One copy builds the text, and all share it for a minute.
  [[nodiscard]] std::optional<std::string> report(const std::stop_token& stop) const {
    const auto build = [this] {
      std::string text;
      for (const Job& job : jobs_) {
        const auto last = latchkey::last_run(client_, "job:" + job.name);
        text += job.name + ": ";
        text += last ? std::string{to_string(last->result)} + " on " + last->owner : "never ran";
        text += '\n';
      }
      return text;
    };
    return latchkey::single_flight(client_, "cache:report", 1min, build,
                                   {.wait = 5s, .build_in_outage = true}, stop);
  }

  /// Runs `work` under a permit. False if none came free within `wait`.
  [[nodiscard]] bool run_export(const std::function<void()>& work, std::chrono::milliseconds wait,
                                const std::stop_token& stop) const {
    const auto permit = latchkey::Lock::try_acquire_for(
        client_, latchkey::Resource::permit("export", settings_.exports), wait,
        {.ttl = settings_.ttl}, stop);
    if (!permit) return false;
    work();
    return true;
  }

 private:
  latchkey::Client client_;
  Settings settings_;
  std::vector<Job> jobs_;
  latchkey::Election election_;
};

}  // namespace service
