// The calls that don't block.
#include <coroutine>
#include <stdexcept>
#include <thread>

#include "contract/suite.hpp"

namespace contract {
namespace {

std::future<Lock> acquire_later(const Client& client, std::chrono::milliseconds wait,
                                std::stop_token stop = {}) {
  std::promise<Lock> promise;
  auto future = promise.get_future();
  auto done = [caller = std::this_thread::get_id(), result = std::move(promise)](
                  const std::exception_ptr& error, Lock lock) mutable {
    EXPECT_NE(std::this_thread::get_id(), caller);
    error ? result.set_exception(error) : result.set_value(std::move(lock));
  };
  latchkey::async_acquire(client, "job", wait, {.ttl = kLong}, std::move(done), std::move(stop));
  return future;
}

std::future<bool> extend_later(Lock& lock, std::chrono::milliseconds ttl) {
  std::promise<bool> promise;
  auto future = promise.get_future();
  auto done = [result = std::move(promise)](const std::exception_ptr& error, bool held) mutable {
    error ? result.set_exception(error) : result.set_value(held);
  };
  latchkey::async_extend(lock, ttl, std::move(done));
  return future;
}

struct Detached {
  struct promise_type {
    static Detached get_return_object() { return {}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    static void unhandled_exception() { std::terminate(); }
  };
};

Detached take_a_turn(Client client, std::promise<ReleaseResult> result) {
  auto acquiring = latchkey::co_acquire(client, "job", kPatience);
  Lock lock = co_await acquiring;
  auto extending = latchkey::co_extend(lock, kLong);
  const bool extended = co_await extending;
  EXPECT_TRUE(extended && lock.remaining() > 1min);
  auto releasing = latchkey::co_release(std::move(lock));
  result.set_value(co_await releasing);
}

}  // namespace

TEST_P(Contract, AnAsyncWaitEndsHeldBusyOrCancelled) {
  Lock holder{rival, "job", {.ttl = kLong}};
  EXPECT_FALSE(support::granted(acquire_later(client, 0ms).get()));

  std::stop_source stop;
  auto cancelled = acquire_later(client, kLong, stop.get_token());
  auto patient = acquire_later(client, kPatience);
  stop.request_stop();
  EXPECT_FALSE(support::granted(cancelled.get()));

  holder.release();
  holder = patient.get();
  EXPECT_TRUE(holder);
  EXPECT_FALSE(is_free("job"));
  holder = {};
  EXPECT_EVENTUALLY(is_free("job"));
}

TEST_P(Contract, AsyncCallsReturnWhileTheStoreHangs) {
  Lock lock{client, "other"};
  freeze();
  auto acquired = acquire_later(client, 0ms);
  std::promise<ReleaseResult> promise;
  auto released = promise.get_future();
  latchkey::async_release(std::move(lock), [result = std::move(promise)](ReleaseResult r) mutable {
    result.set_value(r);
  });
  EXPECT_EQ(released.wait_for(20ms), std::future_status::timeout);
  thaw();
  EXPECT_TRUE(support::granted(acquired.get()));
  EXPECT_EQ(released.get(), ReleaseResult::released);
}

TEST_P(Contract, AsyncTroubleGoesToTheCallbackAndBadArgumentsToTheCaller) {
  const auto never = [](const std::exception_ptr&, Lock) { ADD_FAILURE(); };
  EXPECT_ERROR(invalid_argument, latchkey::async_acquire(client, "", 0s, {}, never));

  const Client hasty = connect({.timeout = 100ms});
  std::promise<bool> unavailable;
  freeze();
  latchkey::async_acquire(hasty, "job", 0s, {}, [&](const std::exception_ptr& error, Lock) {
    unavailable.set_value(error && support::fails_with(latchkey::Errc::unavailable, "",
                                                       [&] { std::rethrow_exception(error); }));
  });
  EXPECT_TRUE(unavailable.get_future().get());
  thaw();
}

TEST_P(Contract, AnAsyncExtensionReturnsWhileTheStoreHangsAndOutlivesAMove) {
  Lock lock{client, "job", {.ttl = 1min}};
  EXPECT_ERROR(invalid_argument, extend_later(lock, 0ms));
  freeze();
  auto extended = extend_later(lock, kLong);
  const Lock moved = std::move(lock);
  EXPECT_EQ(extended.wait_for(20ms), std::future_status::timeout);
  thaw();
  EXPECT_TRUE(extended.get());
  EXPECT_GT(moved.remaining(), 1min);
  EXPECT_GT(latchkey::inspect(rival, "job").remaining, 1min);
}

TEST_P(Contract, AnAsyncExtensionIsFalseUnlessTheLockIsHeld) {
  Lock lock;
  EXPECT_TRUE(lock.empty());
  EXPECT_FALSE(extend_later(lock, kLong).get());
  lock = Lock{client, "job"};
  lose("job");
  EXPECT_FALSE(extend_later(lock, kLong).get());
  lock.release();
  EXPECT_FALSE(extend_later(lock, kLong).get());
  EXPECT_FALSE(lock.empty());
  EXPECT_TRUE(is_free("job"));
}

TEST_P(Contract, ACallbackThatThrowsIsReportedAndItsLockReleased) {
  latchkey::async_acquire(client, "job", 0s, {.ttl = kLong}, [](const std::exception_ptr&, Lock) {
    throw std::runtime_error{"oops"};
  });
  ASSERT_EVENTUALLY(!events.of(Kind::callback_threw).empty());
  EXPECT_EQ(events.of(Kind::callback_threw)[0].message, "oops");
  EXPECT_EVENTUALLY(is_free("job"));
}

TEST_P(Contract, ACoroutineWaitsItsTurn) {
  Lock holder{rival, "job", {.ttl = kLong}};
  std::promise<ReleaseResult> promise;
  auto result = promise.get_future();
  take_a_turn(client, std::move(promise));
  EXPECT_EQ(result.wait_for(50ms), std::future_status::timeout);
  holder.release();
  EXPECT_EQ(result.get(), ReleaseResult::released);
  EXPECT_TRUE(is_free("job"));
}

}  // namespace contract
