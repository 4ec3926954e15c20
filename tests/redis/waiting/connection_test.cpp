#include <atomic>
#include <thread>
#include <vector>

#include "redis/waiting/fixture.hpp"

namespace waiting {
namespace {

class SharedConnection : public OnRedis {
 protected:
  static std::future<Lock> try_on_a_thread(const Client& client, const std::string& name) {
    return std::async(std::launch::async, [=] { return Lock::try_acquire(client, name, lasting); });
  }

  /// Threads that take a free name and try a taken one, each of which has its own right answer.
  void expect_own_replies(const Client& client) {
    server.call({"SET", "taken", "theirs"});
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int index = 0; index < 8; ++index) {
      threads.emplace_back([&client, name = std::to_string(index)] {
        for (int round = 0; round < 25; ++round) {
          Lock lock = Lock::try_acquire(client, name, lasting);
          EXPECT_FALSE(held(Lock::try_acquire(client, "taken")));
          EXPECT_EQ(latchkey::inspect(client, name).holders.at(0).token, lock.token());
          EXPECT_EQ(lock.release(), ReleaseResult::released);
        }
      });
    }
  }
};

TEST_F(SharedConnection, ConcurrentCallsGetTheirOwnReplies) {
  expect_own_replies(connect(proxy().url()));
  EXPECT_EQ(proxy().accepted(), 1);
}

TEST_F(SharedConnection, SpinningCallsGetTheirOwnReplies) {
  expect_own_replies(Client{proxy().url(), {.timeout = 20s, .spin = 50us}});
  EXPECT_EQ(proxy().accepted(), 1);
}

TEST_F(SharedConnection, SpinDoesNotOutlastTheDeadline) {
  const Client client{proxy().url(), {.timeout = 100ms, .spin = 1h}};
  proxy().swallow();
  EXPECT_ERROR(unavailable, client.ping());
}

TEST_F(SharedConnection, RequestsArePipelined) {
  const Client client = connect(proxy().url());
  client.ping();
  proxy().hold(support::Direction::replies);
  auto all = ask(client, Resource::all({"a", "b", "c", "d"}));
  ASSERT_EVENTUALLY(server.keys().size() == 4);
  EXPECT_TRUE(pending(all));
  EXPECT_EQ(proxy().accepted(), 1);
  proxy().restore();
  EXPECT_TRUE(held(outcome(all)));
}

TEST_F(SharedConnection, EachCallKeepsItsOwnDeadline) {
  const Client client{proxy().url(), {.timeout = 2s}};
  client.ping();
  const auto slow = proxy().on_next("early", support::Fault::hold_request);
  auto early = try_on_a_thread(client, "early");
  slow.wait();
  EXPECT_EQ(early.wait_for(1s), std::future_status::timeout);
  // It queues behind the first, whose failure must not become its own.
  auto late = try_on_a_thread(client, "late");
  EXPECT_ERROR_SAYING(unavailable, "early", outcome(early));
  EXPECT_TRUE(held(outcome(late)));
}

TEST_F(SharedConnection, AnAbandonedRequestsReplyGoesToNobodyElse) {
  server.call({"SET", "taken", "theirs"});
  const Client client = connect(proxy().url());
  std::stop_source stop;
  const auto reply = proxy().on_next("vacant", support::Fault::hold_reply);
  auto abandoned = ask(client, "vacant", lasting, stop.get_token());
  reply.wait();
  stop.request_stop();
  EXPECT_FALSE(held(outcome(abandoned)));

  std::promise<bool> got;
  latchkey::async_acquire(client, "taken", 0s, {}, [&](const std::exception_ptr& error, Lock lock) {
    got.set_value(error || lock.held());
  });
  reply.release();  // The next thing on the wire is the other call's "OK".
  EXPECT_FALSE(outcome(got.get_future()));
  EXPECT_EVENTUALLY(server.keys() == std::vector<std::string>{"taken"});
  EXPECT_EQ(proxy().accepted(), 1);
}

TEST_F(SharedConnection, ATimedOutRequestsReplyGoesToNobodyElse) {
  server.call({"SET", "taken", "theirs"});
  const Client client{proxy().url(), {.timeout = 1s}};
  const auto reply = proxy().on_next("vacant", support::Fault::hold_reply);
  EXPECT_ERROR(unavailable, Lock::try_acquire(client, "vacant", lasting));
  reply.wait();
  auto next = try_on_a_thread(client, "taken");
  reply.release();
  EXPECT_FALSE(held(outcome(next)));
  EXPECT_EVENTUALLY(server.keys() == std::vector<std::string>{"taken"});
}

TEST_F(SharedConnection, RenewalsPassTheApplicationsBacklog) {
  const Client client = connect(proxy().url());
  const Lock lock{client, "renewed", {.ttl = 1500ms, .watchdog = true}};
  const auto jam = proxy().on_next("backlog", support::Fault::hold_request);
  std::vector<std::future<Lock>> backlog;
  backlog.reserve(200);
  for (int index = 0; index < 200; ++index)
    backlog.push_back(ask(client, "backlog" + std::to_string(index)));
  jam.wait();

  const std::int64_t before = server.calls("pexpire");
  EXPECT_EVENTUALLY(server.calls("pexpire") >= before + 4 || !lock.held());
  EXPECT_TRUE(lock.held());
  EXPECT_TRUE(pending(backlog.front()));
  jam.release();
  for (auto& each : backlog) EXPECT_TRUE(held(outcome(each)));
}

}  // namespace
}  // namespace waiting
