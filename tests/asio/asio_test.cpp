// Compiled once for standalone Asio and once for Boost.Asio.
#ifdef WITH_BOOST
#include <latchkey/boost_asio.hpp>
// The header under test comes first, to show that it includes what it needs.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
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
#include <asio/io_context.hpp>
#include <asio/strand.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>
using Locks = latchkey::AsioClient;
using SystemError = asio::system_error;
#endif

#include <functional>
#include <memory>
#include <optional>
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
  EXPECT_TRUE(future.get().held());
}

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
