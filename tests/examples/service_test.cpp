// Three copies of examples/service, through a deploy and three incidents.

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <list>
#include <sstream>
#include <thread>

#include "support/gtest.hpp"
#include "support/redis_server.hpp"
#include "support/socket.hpp"

namespace service_test {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t period_ms = 6000;

struct Line {
  std::int64_t time = 0;
  std::string text;
  std::size_t slot = 0;

  bool operator<(const Line& other) const { return time < other.time; }
};

std::int64_t wall_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::floor<std::chrono::milliseconds>(now).count();
}

class Service : public testing::Test {
 protected:
  struct Copy {
    support::Process process;
    std::size_t slot;
  };

  void start(std::size_t slot, int exports) {
    const support::ProcessOptions options{
        .env = {"LATCHKEY_URL=" + redis.url(), "HOSTNAME=web-" + std::to_string(slot),
                "LISTEN_ADDRESS=127.0.0.1", "PORT=" + std::to_string(ports.at(slot).number()),
                "TTL_MS=2000", "PERIOD_MS=" + std::to_string(period_ms),
                "EXPORTS=" + std::to_string(exports)}};
    running.at(slot) =
        &copies.emplace_back(Copy{support::Process{{SERVICE}, options}, slot}).process;
    support::wait_until("a copy to be ready", [&] { return get(slot, "/ready") == 200; });
  }

  /// The HTTP status, or 0 if nothing answers.
  int get(std::size_t slot, const std::string& path) const {
    const support::Fd socket = support::connect_tcp(ports.at(slot).number());
    if (!socket || !support::send_all(socket, "GET " + path + " HTTP/1.0\r\n\r\n")) return 0;
    const std::string response = support::receive_some(socket);
    return response.size() > 12 ? std::stoi(response.substr(9, 3)) : 0;
  }

  /// What all copies have logged that starts so, in order.
  std::vector<Line> logged(std::string_view start) const {
    std::vector<Line> lines = kills;
    for (const Copy& copy : copies) {
      std::istringstream out{copy.process.out()};
      for (Line line{.text = {}, .slot = copy.slot};
           std::getline(out >> line.time >> std::ws, line.text);) {
        lines.push_back(line);
      }
    }
    std::erase_if(lines, [&](const Line& line) { return !line.text.starts_with(start); });
    std::stable_sort(lines.begin(), lines.end());
    return lines;
  }

  void await_next(const std::string& text) const {
    const std::size_t before = logged(text).size();
    ASSERT_TRUE(support::eventually([&] { return logged(text).size() > before; }, 30s)) << text;
  }

  /// So that the leader has set the markers of both jobs, and is between runs.
  void await_both_jobs() const {
    await_next("runs refresh");
    support::wait_until("the jobs to end",
                        [&] { return redis.keys("scheduler:job:*unfinished").empty(); });
  }

  void expect_one_run_a_period(const std::string& job, std::int64_t period) const {
    const std::vector<Line> runs = logged("runs " + job);
    const std::int64_t first_begins =
        runs.at(0).time - period / 10 - 300;  // The first was logged late.
    for (std::size_t run = 0; run < runs.size(); ++run) {
      EXPECT_EQ((runs[run].time - first_begins) / period, run)
          << job << " at " << runs[run].time - runs[0].time;
    }
  }

  /// The most that were between a line that starts with `begin` and one with any of `ends`.
  int most_at_once(std::string_view begin, std::initializer_list<std::string_view> ends) const {
    std::vector<std::pair<std::int64_t, int>>
        changes;  // Within one millisecond, the ends come first.
    for (const Line& line : logged(begin)) changes.emplace_back(line.time, 1);
    for (const std::string_view end : ends) {
      for (const Line& line : logged(end)) changes.emplace_back(line.time, -1);
    }
    std::sort(changes.begin(), changes.end());
    int most = 0;
    for (int inside = 0; const auto& [time, change] : changes)
      most = std::max(most, inside += change);
    return most;
  }

  support::RedisServer redis;
  std::array<support::Port, 3> ports;
  std::list<Copy> copies;
  std::array<support::Process*, 3> running{};
  std::vector<Line> kills;
};

TEST_F(Service, EveryJobRunsOnceAPeriodUnderOneLeaderThroughADeployAndIncidents) {
  for (std::size_t slot = 0; slot < 3; ++slot) start(slot, 2);

  {  // A rolling restart under load, which changes the number of permits.
    std::atomic<int> errors = 0;
    std::vector<std::jthread> users;
    users.reserve(6);
    for (std::size_t user = 0; user < 6; ++user) {
      users.emplace_back([&, user](const std::stop_token& stop) {
        for (std::size_t call = 0; !stop.stop_requested(); ++call) {
          const int status = get((user + call) % 3, call % 4 == 0 ? "/report" : "/export");
          if (status == 503) ++errors;
        }
      });
    }
    EXPECT_EVENTUALLY(logged("export ends").size() > 20);
    EXPECT_EQ(most_at_once("export begins", {"export ends"}), 2);
    for (std::size_t slot = 0; slot < 3; ++slot) {
      running.at(slot)->signal(SIGTERM);
      EXPECT_TRUE(support::succeeds(*running.at(slot)));
      start(slot, 3);
    }
    EXPECT_EVENTUALLY(most_at_once("export begins", {"export ends"}) == 3);
    users.clear();
    EXPECT_EQ(errors, 0);
  }
  await_next("runs invoices");
  support::wait_until("the job to end",
                      [&] { return redis.keys("scheduler:job:*unfinished").empty(); });
  EXPECT_THAT(logged("warning"),
              testing::Each(testing::Field(&Line::text, testing::HasSubstr("just started"))));

  const std::size_t leader = logged("leads").back().slot;
  running.at(leader)->kill();
  kills.push_back({wall_ms(), "was killed", leader});
  start(leader, 3);
  await_both_jobs();

  redis.restart_empty();
  await_next("runs invoices");
  support::wait_until("the job to end",
                      [&] { return redis.keys("scheduler:job:*unfinished").empty(); });

  redis.call({"CONFIG", "SET", "maxmemory", "1"});
  for (std::size_t slot = 0; slot < 3; ++slot) EXPECT_EVENTUALLY(get(slot, "/ready") == 503);
  EXPECT_EQ(get(0, "/report"), 200);
  await_next("will retry invoices");
  redis.call({"CONFIG", "SET", "maxmemory", "0"});
  await_both_jobs();
  for (std::size_t slot = 0; slot < 3; ++slot) EXPECT_EVENTUALLY(get(slot, "/ready") == 200);

  for (support::Process* process : running) process->signal(SIGTERM);
  for (support::Process* process : running) EXPECT_TRUE(support::succeeds(*process));

  expect_one_run_a_period("invoices", period_ms);
  expect_one_run_a_period("refresh", 2 * period_ms);
  EXPECT_EQ(most_at_once("leads", {"resigns", "is deposed", "was killed"}), 1);
  EXPECT_EQ(most_at_once("export begins", {"export ends"}), 3);
  std::int64_t fence = 0;
  for (const Line& term : logged("leads")) {
    const std::int64_t last = std::exchange(fence, std::stoll(term.text.substr(6)));
    EXPECT_GT(fence, last);
  }
}

}  // namespace
}  // namespace service_test
