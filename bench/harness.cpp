#include "harness.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <iostream>
#include <latch>
#include <random>
#include <stdexcept>
#include <thread>

#include "raw.hpp"
#include "redis/wire/keys.hpp"

namespace bench {

Server::Server() : prefix_{"bench:" + latchkey::detail::random_uuid().substr(0, 8) + ':'} {
  const char* given = std::getenv("LATCHKEY_URL");  // NOLINT(concurrency-mt-unsafe)
  url_ = given != nullptr && *given != '\0' ? given : own_.emplace().url();
}

Server::~Server() {
  namespace redis = latchkey::detail::redis;
  try {
    for (const std::string& name : fenced_) {
      Raw{url_}.call({"DEL", redis::side_key(prefix_, redis::slot_of(prefix_ + name), "fence")});
    }
  } catch (const std::exception& error) {
    std::cerr << "a counter under " << prefix_ << " is left: " << error.what() << '\n';
  }
}

latchkey::Client Server::client(latchkey::ClientOptions options) const {
  options.prefix = prefix_;
  latchkey::Client client{url_, std::move(options)};
  client.ping();
  return client;
}

void Samples::measure(int count, const std::function<void()>& work) {
  for (int done = 0; done < count; ++done) {
    const auto start = Clock::now();
    work();
    values_.push_back(seconds_since(start) * 1e6);
  }
}

double Samples::percentile(double percent) {
  std::sort(values_.begin(), values_.end());
  return values_.at(
      static_cast<std::size_t>(percent / 100 * static_cast<double>(values_.size() - 1)));
}

void compare(benchmark::State& state, std::vector<Variant> variants, Clock::duration length,
             int turn) {
  std::vector<std::reference_wrapper<Variant>> order{variants.begin(), variants.end()};
  std::mt19937 random{std::random_device{}()};
  for (const auto end = Clock::now() + length; Clock::now() < end;) {
    std::shuffle(order.begin(), order.end(), random);
    for (Variant& variant : order) {
      Samples{}.measure(1 + turn / 10, variant.cycle);
      variant.samples.measure(turn, variant.cycle);
    }
  }
  for (Variant& variant : variants) {
    state.counters[variant.name + ".p50_us"] = variant.samples.percentile(50);
    state.counters[variant.name + ".p99_us"] = variant.samples.percentile(99);
    state.counters[variant.name + ".p99.9_us"] = variant.samples.percentile(99.9);
    const auto named = std::ranges::find(variants, variant.baseline, &Variant::name);
    Variant& baseline = named != variants.end() ? *named : variants.front();
    if (&variant == &baseline) continue;
    state.counters[variant.name + ".ratio"] =
        variant.samples.percentile(50) / baseline.samples.percentile(50);
  }
}

std::function<void()> cycle_of(const latchkey::Client& client, const latchkey::Resource& resource,
                               const latchkey::LockOptions& options) {
  return [=] {
    latchkey::Lock lock{client, resource, options};
    require(lock.release() == latchkey::ReleaseResult::released, "a release");
  };
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values.at(values.size() / 2);
}

double rate_of(std::size_t threads, Clock::duration length,
               const std::function<void(std::size_t)>& work) {
  std::atomic<bool> over{false};
  std::latch ready{static_cast<std::ptrdiff_t>(threads) + 1};
  std::vector<std::future<double>> counts;
  counts.reserve(threads);
  for (std::size_t index = 0; index < threads; ++index) {
    counts.push_back(std::async(std::launch::async, [&, index] {
      ready.arrive_and_wait();
      double count = 0;
      for (; !over; ++count) work(index);
      return count;
    }));
  }
  ready.arrive_and_wait();
  const auto start = Clock::now();
  std::this_thread::sleep_for(length);
  over = true;
  double total = 0;
  for (auto& count : counts) total += count.get();
  return total / seconds_since(start);
}

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error{std::string{"expected: "} + what};
}

benchmark::internal::Benchmark* add_case(const char* name,
                                         std::function<void(benchmark::State&)> body) {
  const auto run = [body = std::move(body)](benchmark::State& state) {
    try {
      while (state.KeepRunning()) body(state);
    } catch (const std::exception& error) {
      state.SkipWithError(error.what());
    }
  };
  return benchmark::RegisterBenchmark(name, run)->Iterations(1)->Unit(benchmark::kSecond);
}

}  // namespace bench
