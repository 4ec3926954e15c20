#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <iomanip>
#include <sstream>

#include <latchkey/lock.hpp>

#include "admin/admin.hpp"
#include "cli/actions.hpp"
#include "cli/base.hpp"
#include "cli/histogram.hpp"
#include "cli/json.hpp"
#include "cli/signals.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;

struct Measurements {
  std::string server;
  Histogram acquire;
  Histogram release;
  Histogram round_trip;
  Histogram ping;  ///< Empty if the ACL denies it.
  int concurrency = 0;
  double rate = 0;  ///< Round trips a second, of all threads together.
};

class Bench {
 public:
  explicit Bench(const Arguments& arguments)
      : arguments_{arguments.bench}, store_{open_store(arguments.store)} {
    options_.replicas = arguments.lock.options.replicas;
  }

  Measurements measure() {
    Cancellation cancellation{signals_};
    const std::stop_callback on_signal{cancellation.token(), [this] { stop_.request_stop(); }};
    result_.server = admin::address_of(store_.client);
    warm_up();
    time_one_thread(arguments_.duration * 2 / 3);
    count_all_threads(arguments_.duration / 3);
    cancellation.finish();
    return std::move(result_);
  }

 private:
  static Time now() { return Clock::now(); }

  [[nodiscard]] bool running(Time end) const { return now() < end && !stop_.stop_requested(); }

  /// A thread goes through several names, to reach every shard of a Cluster.
  [[nodiscard]] std::string name(int thread, std::int64_t turn) const {
    return stem_ + std::to_string(thread) + '-' + std::to_string(turn % 256);
  }

  [[nodiscard]] Lock take(const std::string& name) const {
    Lock lock = Lock::try_acquire(store_.client, name, options_);
    if (!lock) throw Failure{exit_code::no, "a name that nobody uses was busy"};
    return lock;
  }

  static void give_back(Lock& lock) {
    if (lock.release() != ReleaseResult::released) {
      throw Failure{exit_code::unavailable, "a release was not confirmed, so there is no result"};
    }
  }

  /// Connects and loads the scripts, which is not to be timed.
  void warm_up() {
    const Time end = now() + std::min(arguments_.duration / 10, 200ms);
    std::int64_t turn = 0;
    do {
      Lock lock = take(name(0, turn++));
      give_back(lock);
    } while (running(end));
    try {
      store_.client.ping();
    } catch (const Error& error) {
      if (error.code() != Errc::denied) throw;
      say("ping is not measured: " + message_of(error));
      pings_ = false;
    }
  }

  /// Pings and locks take turns, so that both meet the same network.
  void time_one_thread(Duration length) {
    const Time end = now() + length;
    do {
      const std::string next = name(0, result_.round_trip.count());
      const Time start = now();
      Lock lock = take(next);
      const Time acquired = now();
      give_back(lock);
      const Time released = now();
      if (pings_) {
        store_.client.ping();
        result_.ping.add(now() - released);
      }
      result_.acquire.add(acquired - start);
      result_.release.add(released - acquired);
      result_.round_trip.add(released - start);
    } while (running(end));
  }

  void count_all_threads(Duration length) {
    std::vector<std::future<std::int64_t>> threads;
    // All start together. If starting one throws, destroying this first lets the others end.
    std::promise<Time> go;
    const std::shared_future<Time> end = go.get_future().share();
    threads.reserve(static_cast<std::size_t>(arguments_.concurrency));
    for (int thread = 0; thread < arguments_.concurrency; ++thread) {
      threads.push_back(std::async(std::launch::async,
                                   [this, thread, end] { return lock_until(thread, end.get()); }));
    }
    const Time start = now();
    go.set_value(start + length);
    std::int64_t total = 0;
    for (auto& thread : threads) total += thread.get();
    result_.concurrency = arguments_.concurrency;
    result_.rate =
        static_cast<double>(total) / std::chrono::duration<double>{now() - start}.count();
  }

  std::int64_t lock_until(int thread, Time end) {
    std::int64_t turns = 0;
    try {
      do {
        Lock lock = take(name(thread, turns++));
        give_back(lock);
      } while (running(end));
    } catch (...) {
      stop_.request_stop();
      throw;
    }
    return turns;
  }

  const BenchArguments& arguments_;
  Signals signals_;  // Before the client, so that no signal cuts its last releases short.
  const Store store_;
  const std::string stem_ = "latchkey-bench-" + random_uuid().substr(0, 8) + '-';
  LockOptions options_;
  std::stop_source stop_;
  bool pings_ = true;
  Measurements result_;
};

struct Percentile {
  const char* label;
  const char* field;
  std::int64_t one_in;
};
constexpr std::array percentiles{Percentile{"p50", "p50_us", 2}, Percentile{"p99", "p99_us", 100},
                                 Percentile{"p99.9", "p999_us", 1000}};

double in_microseconds(Histogram::Duration duration) {
  return std::chrono::duration<double, std::micro>{duration}.count();
}

std::string format_latency(std::optional<Histogram::Duration> duration) {
  if (!duration) return "-";
  const double micros = in_microseconds(*duration);
  std::ostringstream text;
  text << (micros < 1e3   ? micros
           : micros < 1e6 ? micros / 1e3
                          : micros / 1e6)
       << (micros < 1e3   ? " us"
           : micros < 1e6 ? " ms"
                          : " s");
  return text.str();
}

std::string measurements_as_text(const Measurements& result) {
  std::ostringstream text;
  text << result.server << ": " << result.round_trip.count() << " round trips on one thread\n\n"
       << std::setw(12) << "";
  for (const Percentile& each : percentiles) text << std::setw(10) << each.label;
  text << std::setw(10) << "max" << '\n';
  const auto row = [&text](const char* label, const Histogram& times) {
    if (times.count() == 0) return;
    text << std::left << std::setw(12) << label << std::right;
    for (const Percentile& each : percentiles) {
      text << std::setw(10) << format_latency(times.all_but_one_in(each.one_in));
    }
    text << std::setw(10) << format_latency(times.max()) << '\n';
  };
  row("round trip", result.round_trip);
  row("  acquire", result.acquire);
  row("  release", result.release);
  row("ping", result.ping);
  if (result.round_trip.count() < percentiles.back().one_in) {
    text << "A percentile with too few samples is left out; raise --duration.\n";
  }

  text << '\n';
  constexpr std::int64_t width = 40;
  const std::int64_t total = result.round_trip.count();
  for (const Histogram::Bar& bar : result.round_trip.bars()) {
    const auto marks = static_cast<std::size_t>((bar.count * width + total - 1) / total);
    text << "under " << std::setw(6) << format_latency(bar.below) << std::setw(10) << bar.count
         << (marks > 0 ? "  " : "") << std::string(marks, '#') << '\n';
  }
  text << '\n'
       << std::fixed << std::setprecision(result.rate < 100 ? 1 : 0) << result.rate
       << " round trips a second on " << result.concurrency
       << (result.concurrency == 1 ? " thread\n" : " threads\n");
  return text.str();
}

std::string measurements_as_json(const Measurements& result) {
  using Json = nlohmann::ordered_json;
  const auto describe = [](const Histogram& times) {
    Json object;
    if (times.count() == 0) return object;
    for (const Percentile& each : percentiles) {
      const auto time = times.all_but_one_in(each.one_in);
      object[each.field] = time ? Json(in_microseconds(*time)) : Json();
    }
    object["max_us"] = in_microseconds(times.max());
    return object;
  };
  Json bars = Json::array();
  for (const Histogram::Bar& bar : result.round_trip.bars()) {
    bars.push_back({{"under_us", in_microseconds(bar.below)}, {"count", bar.count}});
  }
  return json_line({{"server", result.server},
                    {"samples", result.round_trip.count()},
                    {"round_trip", describe(result.round_trip)},
                    {"acquire", describe(result.acquire)},
                    {"release", describe(result.release)},
                    {"ping", describe(result.ping)},
                    {"histogram", std::move(bars)},
                    {"concurrency", result.concurrency},
                    {"round_trips_per_second", std::round(result.rate * 10) / 10}});
}

}  // namespace

int bench(const Arguments& arguments) {
  if (arguments.bench.duration == 0ms) fail_usage("--duration must be more than 0");
  const Measurements result = Bench{arguments}.measure();
  print(arguments.json ? measurements_as_json(result) : measurements_as_text(result));
  return 0;
}

}  // namespace latchkey::cli
