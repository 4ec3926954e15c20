// Expiry, extreme durations, and a wall clock that jumps.
#include <dlfcn.h>
#include <sys/time.h>

#include <atomic>
#include <ctime>
#include <limits>

#include "redis/faults/fixtures.hpp"

namespace faults {
std::atomic<std::time_t> wall_clock_offset = 0;
}

// These replace libc's wall clocks in this program. Preloading libfaketime would upset sanitizers.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* now) noexcept {
  static const auto real =
      reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  const int result = real(clock, now);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
    now->tv_sec += faults::wall_clock_offset;
  }
  return result;
}

extern "C" int gettimeofday(timeval* out, void* /*zone*/) noexcept {
  timespec now{};
  const int result = clock_gettime(CLOCK_REALTIME, &now);
  *out = {now.tv_sec, now.tv_nsec / 1000};
  return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace faults {
namespace {

class TimeFault : public Direct {
 protected:
  ~TimeFault() override { wall_clock_offset = 0; }
};

TEST_F(TimeFault, AExpiresBAcquiresAReleasesAndExtends) {
  Lock releasing{client, "job", {.ttl = 300ms, .watchdog = false}};
  Lock extending{client, "job", {.ttl = 300ms, .watchdog = false}};
  const Lock next{rival, "job", {.ttl = 1min}};

  EXPECT_EQ(releasing.release(), ReleaseResult::lost);
  EXPECT_FALSE(extending.extend(kLong));
  EXPECT_EQ(extending.release(), ReleaseResult::lost);
  EXPECT_EQ(server.call({"GET", "job"}), next.token());
  EXPECT_THAT(pttl("job"), testing::AllOf(testing::Gt(30s), testing::Le(1min)));
}

TEST_F(TimeFault, TheServerExpiresALeaseEarlyAndItsHolderExtends) {
  Lock stale{client, "job", {.ttl = kLong}};
  server.call({"PEXPIRE", "job", "1"});
  const Lock next{rival, "job", {.ttl = 1min}};

  EXPECT_FALSE(stale.extend(kLong));
  EXPECT_EQ(stale.release(), ReleaseResult::lost);
  EXPECT_EQ(server.call({"GET", "job"}), next.token());
  EXPECT_THAT(pttl("job"), testing::AllOf(testing::Gt(30s), testing::Le(1min)));
}

TEST(Durations, ATtlOfZeroNegativeOrTheLargestIsRefusedBeforeAnyIo) {
  using Millis = std::chrono::milliseconds;
  const support::Port nobody;
  const support::FaultProxy door{nobody.number()};
  const Client client{door.url()};
  for (const Millis ttl : {0ms, -1ms, Millis::min(), Millis::max()}) {
    EXPECT_ERROR(invalid_argument, Lock(client, "job", {.ttl = ttl}));
  }
  EXPECT_EQ(door.accepted(), 0U);
}

TEST_F(TimeFault, AWaitOfDurationMaxDoesNotOverflow) {
  const Client unhurried = connect(std::chrono::milliseconds::max());
  const auto expect_to_wait = [&](auto wait) {
    Lock holder{rival, "job", {.ttl = kLong}};
    auto waiter = in_background([&] {
      return Lock::try_acquire_for(
          unhurried, "job", wait, {.watchdog = true, .max_hold = std::chrono::milliseconds::max()});
    });
    EXPECT_EVENTUALLY(latchkey::inspect(rival, "job").waiters == 1);
    holder.release();
    EXPECT_TRUE(waiter.get().extend(kLong));
  };
  expect_to_wait(std::chrono::nanoseconds::max());
  expect_to_wait(std::chrono::hours::max());
  expect_to_wait(std::chrono::duration<double>{std::numeric_limits<double>::infinity()});
}

TEST_F(TimeFault, TheTtlIsNotAWaitLimit) {
  Lock holder{rival, "job", {.ttl = kLong}};
  auto waiter = in_background([&] { return Lock{client, "job", {.ttl = 200ms}}; });
  EXPECT_EQ(waiter.wait_for(1s), std::future_status::timeout);
  holder.release();
  EXPECT_NE(waiter.get().token(), "");
}

TEST_F(TimeFault, TheClientsWallClockJumpsAnHour) {
  const Lock plain{client, "plain", {.ttl = 1min}};
  const Lock watched{client, "watched", {.ttl = kRenewable, .watchdog = true}};
  const std::stop_token lost = watched.lost();

  for (const std::time_t offset : {3600, -3600}) {
    const auto began = Clock::now();
    const Client own = connect();
    auto waiter = in_background([&] { return Lock::try_acquire_for(own, "watched", 900ms); });
    EXPECT_EVENTUALLY(latchkey::inspect(rival, "watched").waiters == 1);

    const auto before = std::chrono::system_clock::now();
    wall_clock_offset = offset;
    ASSERT_GT(std::chrono::abs(std::chrono::system_clock::now() - before), 59min);

    EXPECT_FALSE(support::granted(waiter.get()));
    EXPECT_GE(Clock::now() - began, 900ms);
    EXPECT_THAT(plain.remaining(), testing::AllOf(testing::Gt(30s), testing::Le(1min)));
  }
  EXPECT_TRUE(watched);
  EXPECT_FALSE(lost.stop_requested());
}

}  // namespace
}  // namespace faults
