// Compiled once for standalone Asio and once for Boost.Asio.
#ifdef WITH_BOOST
#include <latchkey/boost_asio.hpp>
// The header under test comes first, to show that it includes what it needs.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/compose.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/asio/version.hpp>
#if BOOST_ASIO_VERSION >= 103100
#define HAS_NEWER_TOKENS
#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/append.hpp>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/bind_immediate_executor.hpp>
#include <boost/asio/cancel_after.hpp>
#include <boost/asio/cancel_at.hpp>
#include <boost/asio/consign.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/experimental/promise.hpp>
#include <boost/asio/experimental/use_promise.hpp>
#include <boost/asio/prepend.hpp>
#include <boost/asio/recycling_allocator.hpp>
#endif
namespace asio = boost::asio;
using Locks = latchkey::BoostAsioClient;
using SystemError = boost::system::system_error;
#else
// Asio 1.22 doesn't see that clang has coroutines.
#define ASIO_HAS_CO_AWAIT 1
#include <latchkey/asio.hpp>
// The header under test comes first, to show that it includes what it needs.
#include <asio/bind_cancellation_slot.hpp>
#include <asio/bind_executor.hpp>
#include <asio/co_spawn.hpp>
#include <asio/compose.hpp>
#include <asio/detached.hpp>
#include <asio/experimental/awaitable_operators.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <asio/strand.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>
#include <asio/version.hpp>
#if ASIO_VERSION >= 103100
#define HAS_NEWER_TOKENS
#include <asio/any_completion_handler.hpp>
#include <asio/append.hpp>
#include <asio/as_tuple.hpp>
#include <asio/bind_allocator.hpp>
#include <asio/bind_immediate_executor.hpp>
#include <asio/cancel_after.hpp>
#include <asio/cancel_at.hpp>
#include <asio/consign.hpp>
#include <asio/deferred.hpp>
#include <asio/experimental/parallel_group.hpp>
#include <asio/experimental/promise.hpp>
#include <asio/experimental/use_promise.hpp>
#include <asio/prepend.hpp>
#include <asio/recycling_allocator.hpp>
#endif
using Locks = latchkey::AsioClient;
using SystemError = asio::system_error;
#endif

#if defined(NEEDS_NEWER_TOKENS) && !defined(HAS_NEWER_TOKENS)
#error "An older Asio was found first"
#endif

#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include <latchkey/inspect.hpp>

#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

namespace {

using namespace std::chrono_literals;
using latchkey::Lock;
using latchkey::LockOptions;
using latchkey::ReleaseResult;

template <class Options>
concept accepts_options = requires(const Locks& locks) {
  locks.async_acquire("job", 1s, std::declval<Options>(), asio::use_awaitable);
};
static_assert(accepts_options<LockOptions&> && !accepts_options<LockOptions>);

class Asio : public testing::Test {
 protected:
  using Coroutine = std::function<asio::awaitable<void>()>;

  /// `body` must outlive the run.
  void spawn(const Coroutine& body) {
    asio::co_spawn(loop, body(),
                   asio::bind_cancellation_slot(signal.slot(), [this](std::exception_ptr error) {
                     outcome = std::move(error);
                   }));
  }

  /// Runs the loop until it has no work, and throws what the coroutine did.
  void finish() {
    loop.run();
    ASSERT_TRUE(outcome) << "the loop returned while a call was pending";
    if (*outcome) std::rethrow_exception(*outcome);
  }

  void await_waiters(std::size_t count) {
    support::wait_until("waiters", [&] {
      loop.poll();
      return latchkey::inspect(client, "job").waiters == count;
    });
  }

  support::RedisServer server;
  const latchkey::Client client{server.url(), {.timeout = 20s}};
  asio::cancellation_signal signal;
  asio::io_context loop;
  const Locks locks{loop.get_executor(), client};
  std::optional<std::exception_ptr> outcome;
};

TEST_F(Asio, ACoroutineWaitsExtendsAndReleasesOnItsLoop) {
  Lock holder{client, "job"};
  const Coroutine body = [&]() -> asio::awaitable<void> {
    const Lock busy = co_await locks.async_acquire("job", 0s, asio::use_awaitable);
    EXPECT_TRUE(busy.empty());

    // Too long for the small-string buffer, so that a copy which is freed twice shows.
    const LockOptions options{.owner = std::string(100, 'o')};
    Lock lock = co_await locks.async_acquire("job", 1h, options, asio::use_awaitable);
    EXPECT_TRUE(lock && loop.get_executor().running_in_this_thread());
    EXPECT_EQ(latchkey::inspect(client, "job").holders.at(0).owner, options.owner);

    const bool extended = co_await locks.async_extend(lock, 1h, asio::use_awaitable);
    EXPECT_TRUE(extended && lock.remaining() > 50min);
    const ReleaseResult result = co_await locks.async_release(std::move(lock), asio::use_awaitable);
    EXPECT_EQ(result, ReleaseResult::released);
    EXPECT_TRUE(loop.get_executor().running_in_this_thread());
  };
  spawn(body);
  await_waiters(1);
  holder.release();
  finish();
}

TEST_F(Asio, ACancellationEndsTheWaitWithOperationAborted) {
  const Lock holder{client, "job", {.ttl = 1h}};
  const Coroutine body = [&]() -> asio::awaitable<void> {
    const Lock lock = co_await locks.async_acquire("job", 1h, asio::use_awaitable);
    ADD_FAILURE() << "it went on";
  };
  spawn(body);
  await_waiters(1);
  signal.emit(asio::cancellation_type::terminal);
  try {
    finish();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const SystemError& error) {
    EXPECT_EQ(error.code(), asio::error::operation_aborted);
  }
  EXPECT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 0);
}

TEST_F(Asio, BadArgumentsAndOutagesAreThrownInTheCoroutine) {
  const Locks hasty{loop.get_executor(), latchkey::Client{server.url(), {.timeout = 100ms}}};
  Lock held{client, "held"};
  std::vector<std::error_code> codes;
  const Coroutine body = [&]() -> asio::awaitable<void> {
    for (int step = 0; step < 3; ++step) {
      try {
        if (step == 0) co_await locks.async_extend(held, 0s, asio::use_awaitable);
        if (step == 2) server.freeze();
        const char* name = step == 1 ? "" : "job";
        const Lock lock = co_await hasty.async_acquire(name, 0s, asio::use_awaitable);
      } catch (const latchkey::Error& error) {
        codes.push_back(error.code());
      }
    }
    server.thaw();
  };
  spawn(body);
  finish();
  using latchkey::Errc;
  EXPECT_THAT(codes, testing::ElementsAre(Errc::invalid_argument, Errc::invalid_argument,
                                          Errc::unavailable));
}

TEST_F(Asio, AHandlerRunsOnItsOwnExecutorAndNeverInsideTheCall) {
  asio::io_context other;
  const auto strand = asio::make_strand(other);
  int calls = 0;
  locks.async_release(Lock{}, asio::bind_executor(strand, [&](ReleaseResult result) {
                        EXPECT_EQ(result, ReleaseResult::not_held);
                        EXPECT_TRUE(strand.running_in_this_thread());
                        ++calls;
                      }));
  EXPECT_EQ(calls, 0);
  other.run();
  EXPECT_EQ(calls, 1);
}

TEST_F(Asio, AFutureWorks) {
  auto future = locks.async_acquire("job", 0s, asio::use_future);
  loop.run();
  EXPECT_TRUE(support::granted(future.get()));
}

TEST_F(Asio, ATokenCanBeMadeTheDefault) {
  const Coroutine body = [&]() -> asio::awaitable<void> {
    const auto awaiting = asio::use_awaitable_t<>::as_default_on(locks);
    const LockOptions options{.ttl = 1h};
    Lock first = co_await awaiting.async_acquire("first", 0s);
    Lock second = co_await awaiting.async_acquire("second", 0s, options);
    const bool extended = co_await awaiting.async_extend(first, 1h);
    EXPECT_TRUE(extended && second.remaining() > 50min);
    const ReleaseResult result = co_await awaiting.async_release(std::move(second));
    EXPECT_EQ(result, ReleaseResult::released);
  };
  spawn(body);
  finish();
}

TEST_F(Asio, ADetachedReleaseStillRuns) {
  locks.async_release(Lock{client, "job", {.ttl = 1h}}, asio::detached);
  loop.run();
  EXPECT_EQ(server.call({"EXISTS", "job"}), 0);
}

TEST_F(Asio, AWaitLosesARaceWithATimer) {
  const Lock holder{client, "job", {.ttl = 1h}};
  const Coroutine body = [&]() -> asio::awaitable<void> {
    using namespace asio::experimental::awaitable_operators;
    asio::steady_timer timer{loop, 10ms};
    const auto first = co_await (locks.async_acquire("job", 1h, asio::use_awaitable) ||
                                 timer.async_wait(asio::use_awaitable));
    EXPECT_EQ(first.index(), 1U);
  };
  spawn(body);
  finish();
}

struct Probe {
  const Locks* locks;
  void operator()(auto& self) const { locks->async_acquire("job", 0s, std::move(self)); }
  void operator()(auto& self, const std::exception_ptr& /*error*/, const Lock& lock) const {
    self.complete(lock.held());
  }
};

TEST_F(Asio, ItCanBeAStepOfAComposedOperation) {
  auto token = asio::use_future;
  auto free = asio::async_compose<decltype(token), void(bool)>(Probe{&locks}, token, loop);
  loop.run();
  EXPECT_TRUE(free.get());
}

#ifdef HAS_NEWER_TOKENS
bool is_aborted(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const SystemError& thrown) {
    return thrown.code() == asio::error::operation_aborted;
  }
  return false;
}

template <class Options>
concept accepts_only_options = requires(const Locks& locks) {
  locks.async_acquire("job", 1s, std::declval<Options>());
};
static_assert(accepts_only_options<LockOptions&> && !accepts_only_options<LockOptions>);

TEST_F(Asio, EveryCallWorksWithoutATokenAndWithPartialTokens) {
  const auto cycle_with = [&](auto... token) -> asio::awaitable<void> {
    const auto value = []<class Result>(Result result) {
      if constexpr (requires { std::tuple_size<Result>::value; }) {
        return std::get<std::tuple_size_v<Result> - 1>(std::move(result));
      } else {
        return result;
      }
    };
    const LockOptions options{.ttl = 1h};
    Lock lock = value(co_await locks.async_acquire("job", 0s, options, token...));
    EXPECT_TRUE(lock.remaining() > 50min);
    const Lock busy = value(co_await locks.async_acquire("job", 0s, token...));
    EXPECT_TRUE(busy.empty());
    const bool extended = value(co_await locks.async_extend(lock, 2h, token...));
    EXPECT_TRUE(extended);
    const ReleaseResult result = value(co_await locks.async_release(std::move(lock), token...));
    EXPECT_EQ(result, ReleaseResult::released);
  };
  const Coroutine body = [&]() -> asio::awaitable<void> {
    co_await cycle_with();
    co_await cycle_with(asio::deferred);
    co_await cycle_with(asio::as_tuple);
    co_await cycle_with(asio::as_tuple(asio::use_awaitable));
    co_await cycle_with(asio::cancel_after(1h));
    co_await cycle_with(asio::cancel_after(1h, asio::as_tuple));
    co_await cycle_with(asio::cancel_at(std::chrono::steady_clock::now() + 1h));
    co_await cycle_with(asio::bind_executor(loop));
    co_await cycle_with(asio::bind_allocator(asio::recycling_allocator<void>{}));
    co_await cycle_with(asio::bind_cancellation_slot(asio::cancellation_slot{}));
    co_await cycle_with(asio::bind_immediate_executor(loop.get_executor()));
    co_await cycle_with(asio::consign(asio::deferred, 1));
  };
  spawn(body);
  finish();
}

TEST_F(Asio, CancelAfterEndsAWait) {
  const Lock holder{client, "job", {.ttl = 1h}};
  int aborted = 0;
  const auto count = [&](const std::exception_ptr& error, Lock) { aborted += is_aborted(error); };
  asio::steady_timer timer{loop};
  locks.async_acquire("job", 1h, asio::cancel_after(10ms, count));
  locks.async_acquire("job", 1h, asio::cancel_after(timer, 10ms, count));
  locks.async_acquire("job", 1h, asio::cancel_at(std::chrono::steady_clock::now(), count));
  locks.async_acquire("job", 1h)(asio::cancel_after(10ms))(count);
  const Coroutine body = [&]() -> asio::awaitable<void> {
    auto [error, lock] =
        co_await locks.async_acquire("job", 1h, asio::cancel_after(10ms, asio::as_tuple));
    count(error, std::move(lock));
  };
  spawn(body);
  finish();
  EXPECT_EQ(aborted, 5);
  EXPECT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 0);
}

TEST_F(Asio, ADeferredCallStartsEachTimeThatItIsGivenAHandler) {
  const auto acquire = locks.async_acquire("job", 0s);
  loop.run();
  EXPECT_EQ(server.call({"EXISTS", "job"}), 0);

  std::vector<Lock> results;
  const auto keep = [&](const std::exception_ptr& error, Lock lock) {
    EXPECT_FALSE(error);
    results.push_back(std::move(lock));
  };
  acquire(keep);
  acquire(asio::any_completion_handler<void(std::exception_ptr, Lock)>{keep});
  loop.restart();
  loop.run();
  ASSERT_EQ(results.size(), 2U);
  EXPECT_NE(results[0].held(), results[1].held());
}

TEST_F(Asio, ATypeErasedHandlerRunsOnItsOwnExecutorAndNeverInsideTheCall) {
  const auto strand = asio::make_strand(loop);
  int calls = 0;
  asio::post(strand, [&] {
    locks.async_release(Lock{}, asio::any_completion_handler<void(ReleaseResult)>{
                                    asio::bind_executor(strand, [&](ReleaseResult) {
                                      EXPECT_TRUE(strand.running_in_this_thread());
                                      ++calls;
                                    })});
    EXPECT_EQ(calls, 0);
  });
  loop.run();
  EXPECT_EQ(calls, 1);
}

TEST_F(Asio, GroupsPromisesAndAddedArgumentsWork) {
  const Lock holder{client, "busy", {.ttl = 1h}};
  const Coroutine body = [&]() -> asio::awaitable<void> {
    auto [order, busy_error, busy, error, free] =
        co_await asio::experimental::make_parallel_group(locks.async_acquire("busy", 1h),
                                                         locks.async_acquire("free", 0s))
            .async_wait(asio::experimental::wait_for_one(), asio::deferred);
    EXPECT_TRUE(order[0] == 1 && is_aborted(busy_error) && free.held());

    auto promise = locks.async_extend(free, 1h, asio::experimental::use_promise);
    const bool extended = co_await std::move(promise);
    EXPECT_TRUE(extended);

    const auto results = co_await locks.async_release(
        std::move(free), asio::prepend(asio::append(asio::deferred, 2), 1));
    EXPECT_EQ(results, std::tuple(1, ReleaseResult::released, 2));
  };
  spawn(body);
  finish();
}
#endif

TEST_F(Asio, DestroyingTheContextEndsItsWaitsAndDropsTheirHandlersAndLocks) {
  const Lock holder{client, "job", {.ttl = 1h}};
  const LockOptions options{.ttl = 1h};
  const auto captured = std::make_shared<int>();
  {
    asio::io_context doomed;
    for (const char* name : {"job", "free"}) {
      Locks{doomed.get_executor(), client}.async_acquire(
          name, 1h, options, [captured](const std::exception_ptr&, Lock) { ADD_FAILURE(); });
    }
    await_waiters(1);
    ASSERT_EVENTUALLY(server.call({"EXISTS", "free"}) == 1);
  }
  EXPECT_EQ(captured.use_count(), 1);
  await_waiters(0);
  EXPECT_EVENTUALLY(server.call({"EXISTS", "free"}) == 0);
}

}  // namespace
