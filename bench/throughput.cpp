// Many locks at once, each on a name of its own: cycles per second.

#include <atomic>
#include <latch>
#include <thread>

#include "harness.hpp"
#include "raw.hpp"
#include "support/fault_proxy.hpp"
#include "support/replica_set.hpp"

namespace bench {
namespace {

constexpr auto turn_length = 300ms;

std::vector<std::string> names(std::size_t count) {
  std::vector<std::string> list(count);
  for (std::size_t index = 0; index < count; ++index) list[index] = std::to_string(index);
  return list;
}

std::vector<Raw::Name> raw_names(const Server& server, std::size_t count) {
  std::vector<Raw::Name> list;
  for (const std::string& name : names(count)) list.emplace_back(server.prefix(), name);
  return list;
}

void compare_rates(benchmark::State& state, const std::function<double()>& raw,
                   const std::function<double()>& latchkey) {
  std::vector<double> theirs;
  std::vector<double> ours;
  for (int turn = 0; turn < 9; ++turn) {
    theirs.push_back(raw());
    ours.push_back(latchkey());
  }
  state.counters["raw.per_s"] = median(theirs);
  state.counters["latchkey.per_s"] = median(ours);
  state.counters["latchkey.ratio"] = median(ours) / median(theirs);
}

/// A cycle for each thread, on a name of its own. The destructor releases.
std::function<double()> lock_rate(const latchkey::Client& client, std::size_t threads) {
  return [client, own = names(threads)] {
    return rate_of(own.size(), turn_length, [&](std::size_t index) {
      const auto lock = latchkey::Lock::try_acquire(client, own[index]);
      require(lock.held(), "a free lock");
    });
  };
}

void against_raw(benchmark::State& state, const Server& server, const std::string& url,
                 bool background_release) {
  const auto threads = static_cast<std::size_t>(state.range(0));
  const latchkey::Client client{
      url, {.prefix = server.prefix() + "ours:", .background_release = background_release}};
  auto keys = raw_names(server, threads);
  std::vector<Raw> raw;
  while (raw.size() < threads) raw.emplace_back(url);
  const auto raw_cycle = [&](std::size_t index) { raw[index].cycle(keys[index]); };
  compare_rates(
      state, [&] { return rate_of(threads, turn_length, raw_cycle); }, lock_rate(client, threads));
}

void many_threads(benchmark::State& state) {
  const Server server;
  against_raw(state, server, server.url(), false);
}

void background_release(benchmark::State& state) {
  const Server server;
  if (state.range(1) == 0) return against_raw(state, server, server.url(), true);
  require(server.own() != nullptr, "a server of its own, for the slow link");
  support::FaultProxy link{server.own()->port()};
  link.delay(std::chrono::microseconds{state.range(1)} / 2);
  against_raw(state, server, link.url(), true);
}

/// The baseline here is latchkey on a server without a replica.
void one_replica(benchmark::State& state) {
  const auto threads = static_cast<std::size_t>(state.range(0));
  const support::RedisServer alone;
  support::ReplicaSet set;
  compare_rates(state, lock_rate(latchkey::Client{alone.url()}, threads),
                lock_rate(latchkey::Client{set.primary().url()}, threads));
}

/// Chains of acquire and release, each started by the completion before it.
class Chains {
 public:
  Chains(const latchkey::Client& client, std::size_t count)
      : client_{client}, names_{names(count)}, ended_{static_cast<std::ptrdiff_t>(count)} {}

  double rate() {
    const auto start = Clock::now();
    for (const std::string& name : names_) acquire(name);
    std::this_thread::sleep_for(turn_length);
    over_ = true;
    ended_.wait();
    require(!failed_, "that every asynchronous cycle works");
    return static_cast<double>(cycles_) / seconds_since(start);
  }

 private:
  void acquire(const std::string& name) {
    latchkey::async_acquire(
        client_, name, 0s, {}, [this, &name](const std::exception_ptr&, latchkey::Lock lock) {
          latchkey::async_release(std::move(lock), [this, &name](latchkey::ReleaseResult result) {
            ++cycles_;
            if (result != latchkey::ReleaseResult::released) failed_ = true;
            over_ || failed_ ? ended_.count_down() : acquire(name);
          });
        });
  }

  const latchkey::Client& client_;
  std::vector<std::string> names_;
  std::latch ended_;
  std::atomic<long> cycles_{0};
  std::atomic<bool> over_{false};
  std::atomic<bool> failed_{false};
};

void asynchronous(benchmark::State& state) {
  const auto depth = static_cast<std::size_t>(state.range(0));
  const Server server;
  const latchkey::Client client = server.client();
  auto keys = raw_names(server, depth);
  Raw raw{server.url()};

  const auto pipeline = [&](std::size_t) {
    for (Raw::Name& key : keys) raw.send_acquire(key);
    for (std::size_t index = 0; index < depth; ++index)
      require(raw.receive()->type == REDIS_REPLY_STATUS, "a free lock");
    for (Raw::Name& key : keys) raw.send_release(key);
    for (std::size_t index = 0; index < depth; ++index)
      require(raw.receive()->integer == 1, "a release");
  };
  compare_rates(
      state, [&] { return static_cast<double>(depth) * rate_of(1, turn_length, pipeline); },
      [&] {
        return Chains{client, depth}.rate();
      });
}

const auto* const many_threads_case =
    add_case("threads", many_threads) -> Arg(1) -> Arg(8) -> Arg(64);
const auto* const background_case = add_case("background_release", background_release)
                                        -> ArgsProduct({{1, 8, 64}, {0}}) -> Args({1, 1000});
const auto* const replica_case = add_case("one_replica", one_replica) -> Arg(64);
const auto* const asynchronous_case = add_case("asynchronous", asynchronous) -> Arg(256);

}  // namespace
}  // namespace bench
