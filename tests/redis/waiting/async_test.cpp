#include <atomic>
#include <coroutine>
#include <filesystem>
#include <memory>
#include <thread>
#include <vector>

#include "redis/waiting/fixture.hpp"

namespace waiting {
namespace {

using Async = OnRedis;

/// A coroutine that starts at once, and whose end can be waited for.
struct Task {
  struct promise_type {
    Task get_return_object() { return {result.get_future()}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() { result.set_value(); }
    void unhandled_exception() { result.set_exception(std::current_exception()); }
    std::promise<void> result;
  };
  std::future<void> end;
};

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
}

TEST_F(Async, CompletesOnALibraryThreadWithMoveOnlyCallbacks) {
  std::promise<std::thread::id> where;
  std::promise<ReleaseResult> result;
  auto released = [&, own = std::make_unique<int>()](ReleaseResult how) { result.set_value(how); };
  latchkey::async_acquire(
      redis, "job", 0s, {},
      [&, released = std::move(released)](const std::exception_ptr& error, Lock lock) mutable {
        EXPECT_FALSE(error);
        EXPECT_EQ(server.call({"GET", "job"}), lock.token());
        where.set_value(std::this_thread::get_id());
        latchkey::async_release(std::move(lock), std::move(released));
      });
  EXPECT_NE(outcome(where.get_future()), std::this_thread::get_id());
  EXPECT_EQ(outcome(result.get_future()), ReleaseResult::released);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

TEST_F(Async, BadArgumentsThrowAtOnceAndOutagesGoToTheCallback) {
  EXPECT_ERROR(invalid_argument, ask(redis, "job", {.ttl = 0s}));
  server.kill();
  std::promise<void> called;
  const Client client{server.url(), {.timeout = 50ms}};
  latchkey::async_acquire(client, "job", 1h, {}, [&](const std::exception_ptr& error, Lock) {
    EXPECT_ERROR_SAYING(unavailable, "job", error ? std::rethrow_exception(error) : void());
    called.set_value();
  });
  outcome(called.get_future());
}

TEST_F(Async, ReleasingAnEmptyLockSaysNotHeld) {
  std::optional<ReleaseResult> result;
  latchkey::async_release({}, [&](ReleaseResult how) { result = how; });
  EXPECT_EQ(result, ReleaseResult::not_held);
}

TEST_F(Async, WaitersTakeNoThreadsAndAreServedInOrder) {
  Lock holder{redis, "job", lasting};
  const Client client = connect();
  auto first = enqueue(client);
  const std::ptrdiff_t threads = thread_count();
  std::atomic<int> served = 0;
  for (int place = 0; place < 200; ++place) {
    latchkey::async_acquire(client, "job", 1h, lasting,
                            [&served, place](const std::exception_ptr&, Lock lock) {
                              EXPECT_TRUE(lock.held());
                              EXPECT_EQ(served++, place);
                            });
  }
  wait_for_waiters(201);
  EXPECT_EQ(thread_count(), threads);
  holder.release();
  outcome(first).release();
  EXPECT_EVENTUALLY(served == 200 && server.keys().empty());
}

TEST_F(Async, TheDestructorDoesNotWaitForAFrozenServer) {
  const Client client{server.url(), {.timeout = 1h}};
  Lock lock = outcome(ask(client, "job"));
  server.freeze();
  auto destroyed = std::async(std::launch::async, [&lock] { lock = {}; });
  EXPECT_EQ(destroyed.wait_for(kPatience), std::future_status::ready);
  server.thaw();
  EXPECT_EVENTUALLY(server.keys().empty());
}

TEST_F(Async, TheDestructorDoesNotWaitEvenIfItsClientIsGone) {
  Lock lock = outcome(ask(Client{server.url(), {.timeout = 1h}}, "job"));
  server.freeze();
  auto destroyed = std::async(std::launch::async, [&lock] { lock = {}; });
  EXPECT_EQ(destroyed.wait_for(kPatience), std::future_status::ready);
  server.thaw();
  EXPECT_EVENTUALLY(server.keys().empty());
  EXPECT_EVENTUALLY(server.info("connected_clients") == "1");
}

TEST_F(Async, ACallbackThatBlocksHoldsUpNoCompletionRenewalOrLoss) {
  std::promise<void> blocking;
  std::promise<void> go_on;
  latchkey::async_acquire(redis, "job", 0s, {},
                          [&, gate = go_on.get_future()](const std::exception_ptr&, Lock) {
                            blocking.set_value();
                            gate.wait();
                          });
  outcome(blocking.get_future());
  const Lock lock = outcome(ask(redis, "other", {.ttl = 1500ms, .watchdog = true}));
  const std::stop_token lost = lock.lost();
  EXPECT_EVENTUALLY(server.calls("pexpire") > 0);
  server.call({"DEL", "other"});
  EXPECT_EVENTUALLY(lost.stop_requested());
  go_on.set_value();
  EXPECT_EVENTUALLY(server.keys().empty());
}

TEST_F(Async, ACallbackThatBlocksHoldsUpTheClientsDestructionForOneTimeout) {
  constexpr auto timeout = 1500ms;
  auto client = std::make_unique<Client>(server.url(), latchkey::ClientOptions{.timeout = timeout});
  Lock lock{*client, "job", lasting};
  std::promise<void> blocking;
  std::promise<void> go_on;
  const std::stop_callback on_loss{lock.lost(), [&, gate = go_on.get_future()] {
                                     blocking.set_value();
                                     gate.wait();
                                   }};
  server.call({"DEL", "job"});
  EXPECT_FALSE(lock.extend(1h));
  outcome(blocking.get_future());
  lock = {};

  const auto began = std::chrono::steady_clock::now();
  client.reset();
  const auto took = std::chrono::steady_clock::now() - began;
  go_on.set_value();
  EXPECT_GT(took, timeout / 2);
  EXPECT_LT(took, 2 * timeout);
}

TEST_F(Async, ACallbackMayMakeBlockingCalls) {
  std::promise<ReleaseResult> result;
  latchkey::async_acquire(redis, "job", 0s, {}, [&](const std::exception_ptr&, Lock lock) {
    EXPECT_TRUE(held(Lock{redis, "other"}));
    EXPECT_TRUE(lock.extend(1h));
    result.set_value(lock.release());
  });
  EXPECT_EQ(outcome(result.get_future()), ReleaseResult::released);
}

TEST_F(Async, AnExceptionFromACallbackIsReportedAndItsLockReleased) {
  std::promise<std::string> message;
  const auto on_event = [&](const latchkey::Event& event) {
    if (event.kind == latchkey::Event::Kind::callback_threw) message.set_value(event.message);
  };
  const Client client{server.url(), {.timeout = 20s, .on_event = on_event}};
  latchkey::async_acquire(client, "job", 0s, lasting, [](const std::exception_ptr&, Lock) {
    throw std::runtime_error{"oops"};
  });
  EXPECT_EQ(outcome(message.get_future()), "oops");
  EXPECT_EVENTUALLY(server.keys().empty());
}

TEST_F(Async, TheClientMayBeDestroyedInsideItsCallback) {
  Lock holder{redis, "job", lasting};
  auto client = std::make_unique<Client>(server.url(), latchkey::ClientOptions{.timeout = 1h});
  std::promise<void> destroyed;
  latchkey::async_acquire(*client, "job", 1h, lasting, [&](const std::exception_ptr&, Lock lock) {
    lock = {};
    client.reset();
    destroyed.set_value();
  });
  wait_for_waiters(1);
  holder.release();
  outcome(destroyed.get_future());
  EXPECT_EVENTUALLY(server.keys().empty());
  wait_for_subscribers(0);
}

TEST_F(Async, ACallCancelledBeforehandSendsNothing) {
  std::stop_source stop;
  stop.request_stop();
  EXPECT_FALSE(held(outcome(ask(redis, "job", lasting, stop.get_token()))));
  EXPECT_EQ(server.calls("set"), 0);
}

TEST_F(Async, EveryCallCompletesOnceWhenCancellationsRaceGrants) {
  std::atomic<int> completions = 0;
  for (int round = 0; round < 200; ++round) {
    std::stop_source stop;
    latchkey::async_acquire(
        redis, "job", 1h, lasting,
        [&](const std::exception_ptr& error, Lock) {
          EXPECT_FALSE(error);
          ++completions;
        },
        stop.get_token());
    for (int pings = round % 4; pings > 0; --pings) redis.ping();
    stop.request_stop();
  }
  EXPECT_EVENTUALLY(completions >= 200);
  EXPECT_TRUE(held(outcome(ask(redis, "job"))));
  EXPECT_EVENTUALLY(server.keys().empty());
  EXPECT_EQ(completions, 200);
}

Task take_turn(Client client, std::thread::id caller) {
  Lock lock = co_await latchkey::co_acquire(client, "job", 1h);
  EXPECT_TRUE(lock.held());
  EXPECT_NE(std::this_thread::get_id(), caller);
  const ReleaseResult first = co_await latchkey::co_release(std::move(lock));
  EXPECT_EQ(first, ReleaseResult::released);
  const ReleaseResult second = co_await latchkey::co_release({});
  EXPECT_EQ(second, ReleaseResult::not_held);
}

TEST_F(Async, ACoroutineWaitsItsTurnAndReleases) {
  Lock holder{redis, "job", lasting};
  Task task = take_turn(connect(), std::this_thread::get_id());
  wait_for_waiters(1);
  holder.release();
  outcome(task.end);
  EXPECT_THAT(server.keys(), testing::IsEmpty());
}

Task expect_nothing(Client client, Resource resource, std::stop_token stop) {
  const Lock lock = co_await latchkey::co_acquire(client, resource, 1h, lasting, stop);
  EXPECT_FALSE(lock.held());
}

Task expect_error(Client client, Resource resource, latchkey::Errc code) {
  try {
    const Lock lock = co_await latchkey::co_acquire(client, resource, 1h);
    ADD_FAILURE() << "nothing was thrown";
  } catch (const latchkey::Error& error) {
    EXPECT_EQ(error.code(), code);
  }
}

TEST_F(Async, ACoroutineIsCancelledOrGetsTheException) {
  const Lock holder{redis, "job", lasting};
  std::stop_source stop;
  Task task = expect_nothing(redis, "job", stop.get_token());
  wait_for_waiters(1);
  stop.request_stop();
  outcome(task.end);

  outcome(expect_error(redis, "", latchkey::Errc::invalid_argument).end);
  server.call({"HSET", "hash", "field", "value"});
  outcome(expect_error(redis, "hash", latchkey::Errc::refused).end);
}

// g++ 12 miscompiles a temporary LockOptions inside a co_await expression.
template <class Options>
constexpr bool awaitable_with = requires(Client client) {
  latchkey::co_acquire(client, "job", 0s, std::declval<Options>());
};
static_assert(awaitable_with<LockOptions&> && !awaitable_with<LockOptions>);

Task acquire_as(Client client, std::string owner) {
  const LockOptions options{.ttl = 1h, .owner = owner};
  const Lock lock = co_await latchkey::co_acquire(client, owner, 0s, options);
  EXPECT_EQ(latchkey::inspect(client, owner).holders.at(0).owner, owner);
}

TEST_F(Async, ShortAndLongStringsSurviveCoAwait) {
  outcome(acquire_as(redis, "short").end);
  outcome(acquire_as(redis, std::string(100, 'x')).end);
  EXPECT_EVENTUALLY(server.keys().empty());
}

}  // namespace
}  // namespace waiting
