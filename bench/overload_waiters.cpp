// Very many waiters: are they served in order, and what do they cost the server?

#include <algorithm>
#include <iostream>
#include <sstream>

#include "overload.hpp"
#include "redis/wire/keys.hpp"

namespace bench {
namespace {

std::string queue_key(const std::string& name) {
  namespace redis = latchkey::detail::redis;
  return redis::side_key("", redis::slot_of(name), "queue", name);
}

void wait_for_queue(const support::RedisServer& server, std::size_t length) {
  wait_for([&] {
    return static_cast<std::size_t>(server.call({"ZCARD", queue_key("lock")}).integer) >= length;
  });
}

struct Served {
  double per_second = 0;
  double out_of_turn = 0;  ///< Or not at all.
  double bystanders_lost = 0;
};

Served serve(const support::RedisServer& server, std::size_t count, bool cut) {
  const latchkey::Client client{server.url()};
  const latchkey::Client other{server.url()};
  const Bystanders bystanders{client, other};
  latchkey::Lock holder{other, "lock"};
  std::atomic<std::size_t> served{0};
  std::atomic<std::size_t> wrong{0};
  for (std::size_t index = 0; index < count; ++index) {
    latchkey::async_acquire(client, "lock", 1h, {},
                            [&, index](const std::exception_ptr&, const latchkey::Lock& lock) {
                              if (served++ != index || !lock.held()) ++wrong;
                            });
  }
  wait_for_queue(server, count);

  const auto start = Clock::now();
  if (cut) server.call({"CLIENT", "KILL", "TYPE", "pubsub"});
  holder.release();
  wait_for([&] { return served >= count / 3; });
  std::cout << "a third" << std::endl;  // NOLINT(performance-avoid-endl): the parent waits for it.
  wait_for([&] { return served == count; });
  return {static_cast<double>(count) / seconds_since(start), static_cast<double>(wrong),
          bystanders.lost()};
}

/// In a child process, so that it can be paused.
Served serve_in_child(std::size_t count, bool disturb) {
  const support::RedisServer server;
  support::Process child = support::Process::fork([&] {
    const Served served = serve(server, count, disturb);
    std::cout << served.per_second << ' ' << served.out_of_turn << ' ' << served.bystanders_lost
              << std::flush;
    return 0;
  });
  wait_for([&] { return !child.out().empty() || !child.running(); });
  if (disturb) {
    child.pause();
    std::this_thread::sleep_for(500ms);
    child.resume();
  }
  require(child.wait(10min) == 0, "that the waiters are served");
  Served served;
  std::istringstream{child.out().substr(child.out().find('\n'))} >> served.per_second >>
      served.out_of_turn >> served.bystanders_lost;
  return served;
}

void long_queue(benchmark::State& state) {
  const Served calm = serve_in_child(size_of(state), false);
  const Served disturbed = serve_in_child(size_of(state), true);
  state.counters["undisturbed.per_s"] = calm.per_second;
  state.counters["disturbed.ratio"] = disturbed.per_second / calm.per_second;
  state.counters["out_of_turn"] = calm.out_of_turn + disturbed.out_of_turn;
  state.counters["bystanders_lost"] = calm.bystanders_lost + disturbed.bystanders_lost;
}

/// Reports how long `work` takes, and the server's longest script meanwhile.
void time_scripts(benchmark::State& state, const support::RedisServer& server,
                  const std::function<void()>& work) {
  server.call({"CONFIG", "SET", "slowlog-log-slower-than", "200"});
  server.call({"CONFIG", "SET", "slowlog-max-len", "100000"});
  server.call({"SLOWLOG", "RESET"});
  const auto start = Clock::now();
  work();
  state.counters["seconds"] = seconds_since(start);
  std::vector<double> lengths{0};
  for (const support::Reply& entry : server.call({"SLOWLOG", "GET", "100000"}).elements) {
    if (entry[3][0].contains("EVAL")) lengths.push_back(static_cast<double>(entry[2].integer));
  }
  state.counters["longest_script_ms"] = *std::max_element(lengths.begin(), lengths.end()) / 1e3;
}

void dead_waiters(benchmark::State& state) {
  const support::RedisServer server;
  const latchkey::Client client{server.url()};
  const latchkey::Client other{server.url()};
  const Bystanders bystanders{client, other};
  latchkey::Lock holder{other, "lock"};
  const std::string dead = "1 exclusive " + latchkey::detail::random_uuid() + " 1000 ";
  for (std::size_t ticket = 1; ticket <= size_of(state);) {
    support::Command add{"ZADD", queue_key("lock")};
    for (; add.size() < 2002; ++ticket) {
      add.insert(add.end(), {std::to_string(ticket), dead + latchkey::detail::random_uuid()});
    }
    server.call(add);
  }
  std::jthread live{[&] { const latchkey::Lock lock{client, "lock"}; }};
  wait_for_queue(server, size_of(state) + 1);
  time_scripts(state, server, [&] {
    holder.release();
    live.join();
  });
  state.counters["bystanders_lost"] = bystanders.lost();
}

void admitted_readers(benchmark::State& state) {
  const support::RedisServer server;
  const latchkey::Client client{server.url()};
  const latchkey::Client other{server.url()};
  const Bystanders bystanders{client, other};
  latchkey::Lock writer{other, "lock"};
  std::vector<latchkey::Lock> readers(size_of(state));
  std::atomic<std::size_t> ended{0};
  for (latchkey::Lock& reader : readers) {
    latchkey::async_acquire(client, latchkey::Resource::shared("lock"), 1h, {.ttl = 1h},
                            [&](const std::exception_ptr&, latchkey::Lock lock) {
                              reader = std::move(lock);
                              ++ended;
                            });
  }
  wait_for_queue(server, readers.size());
  time_scripts(state, server, [&] {
    writer.release();
    wait_for([&] { return ended == readers.size(); });
  });
  require(std::all_of(readers.begin(), readers.end(), [](const auto& each) { return each.held(); }),
          "that every reader is admitted");
  release_all(readers);
  state.counters["bystanders_lost"] = bystanders.lost();
}

// Each waits for a name of its own, which a plain SET NX client holds.
void idle_names(benchmark::State& state) {
  const support::RedisServer server;
  const latchkey::Client client{server.url()};
  const Bystanders bystanders{client, latchkey::Client{server.url()}};
  std::stop_source stop;
  std::atomic<std::size_t> ended{0};
  support::RedisConnection holder = server.connect();
  for (std::size_t index = 0; index < size_of(state); ++index) {
    holder.call({"SET", std::to_string(index), "theirs", "PX", "3600000"});
    latchkey::async_acquire(
        client, std::to_string(index), 1h, {},
        [&](const std::exception_ptr&, const latchkey::Lock&) { ++ended; }, stop.get_token());
  }
  std::this_thread::sleep_for(2s);

  const auto cpu = [&] {
    return std::stod(server.info("used_cpu_sys")) + std::stod(server.info("used_cpu_user"));
  };
  const double cpu_before = cpu();
  const auto start = Clock::now();
  std::this_thread::sleep_for(6s);
  state.counters["redis_core_percent"] = 100 * (cpu() - cpu_before) / seconds_since(start);

  double longest = 0;
  for (std::size_t index = 0; index < 20; ++index) {
    holder.call({"DEL", std::to_string(index * 37)});
    const auto released = Clock::now();
    wait_for([&] { return ended > index; });
    longest = std::max(longest, seconds_since(released));
  }
  state.counters["release_noticed_ms"] = longest * 1e3;
  state.counters["bystanders_lost"] = bystanders.lost();
  stop.request_stop();
  wait_for([&] { return ended == size_of(state); });
}

const auto* const long_queue_case =
    add_case("overload/long_queue", long_queue) -> Arg(20'000) -> Arg(200'000);
const auto* const dead_waiters_case =
    add_case("overload/dead_waiters", dead_waiters) -> Arg(10'000) -> Arg(100'000);
const auto* const admitted_readers_case =
    add_case("overload/admitted_readers", admitted_readers) -> Arg(10'000) -> Arg(100'000);
const auto* const idle_names_case =
    add_case("overload/idle_names", idle_names) -> Arg(1'000) -> Arg(10'000);

}  // namespace
}  // namespace bench
