#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <latchkey/latchkey.hpp>

#include "support/redis_server.hpp"

// Each case measures latchkey and its baselines in turn, several times over, and reports counters.
// Google Benchmark's own time column is only the length of the whole case.
namespace bench {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>{Clock::now() - start}.count();
}

/// The server at LATCHKEY_URL, or else a private one. Only keys under `prefix()` are touched, and
/// none is left for longer than its TTL.
class Server {
 public:
  Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  [[nodiscard]] latchkey::Client client(latchkey::ClientOptions options = {}) const;
  /// Null if the server is the one in LATCHKEY_URL.
  [[nodiscard]] const support::RedisServer* own() const { return own_ ? &*own_ : nullptr; }
  /// Has the fence counter of this name deleted at the end.
  void will_fence(const std::string& name) { fenced_.push_back(name); }

 private:
  std::optional<support::RedisServer> own_;
  std::string url_;
  std::string prefix_;
  std::vector<std::string> fenced_;
};

/// Latencies, in microseconds.
class Samples {
 public:
  /// Times `count` calls of `work`.
  void measure(int count, const std::function<void()>& work);
  double percentile(double percent);

 private:
  std::vector<double> values_;
};

struct Variant {
  std::string name;
  std::function<void()> cycle;
  /// The variant that it is measured against. Empty: the first.
  std::string baseline = {};
  Samples samples = {};
};

/// Times the variants in turns of `turn` cycles and in random order, so that all meet the same
/// noise from the machine. Reports each one's percentiles, and its median as a ratio of its
/// baseline's.
void compare(benchmark::State& state, std::vector<Variant> variants, Clock::duration length,
             int turn = 50);

/// An acquire and a release.
std::function<void()> cycle_of(const latchkey::Client& client, const latchkey::Resource& resource,
                               const latchkey::LockOptions& options = {});

double median(std::vector<double> values);

/// Runs `work(index)` again and again on each of `threads` threads for `length`, and gives the
/// calls per second.
double rate_of(std::size_t threads, Clock::duration length,
               const std::function<void(std::size_t)>& work);

/// Throws unless `condition` holds: a benchmark that fails its work must not report a figure.
void require(bool condition, const char* what);

/// Registers a case that runs once.
benchmark::internal::Benchmark* add_case(const char* name,
                                         std::function<void(benchmark::State&)> body);

}  // namespace bench
