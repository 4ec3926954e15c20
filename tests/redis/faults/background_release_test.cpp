// What a destructor that doesn't wait for its release still promises.

#include <cstdlib>

#include <latchkey/lock.hpp>

#include "support/fault_proxy.hpp"
#include "support/gtest.hpp"
#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

namespace background_release_test {
namespace {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::Lock;
using Kind = latchkey::Event::Kind;

class BackgroundRelease : public testing::Test {
 protected:
  support::RedisServer server;
  support::FaultProxy proxy{server.port()};
  support::EventRecorder log;
  Client client{proxy.url(), {.timeout = 20s, .on_event = log.sink(), .background_release = true}};
};

TEST_F(BackgroundRelease, TheDestructorReturnsBeforeTheServerHasTheRequest) {
  Lock lock{client, "job"};
  const auto held = proxy.on_next("EVAL", support::Fault::hold_request);
  lock = {};
  held.wait();
  EXPECT_EQ(server.call({"EXISTS", "job"}), 1);
  held.release();
  EXPECT_EVENTUALLY(log.of(Kind::released).size() == 1);
  EXPECT_EQ(server.call({"EXISTS", "job"}), 0);
}

TEST_F(BackgroundRelease, TheNextAcquireIsNotBusyWhenTheReleaseIsSentAgain) {
  Lock lock{client, "job"};
  for (int round = 0; round < 10; ++round) {
    server.call({"SCRIPT", "FLUSH"});
    if (round % 2 == 1) proxy.on_next("EVAL", support::Fault::close_before_reply);
    lock = {};
    lock = Lock::try_acquire(client, "job");
    ASSERT_TRUE(lock) << round;
  }
}

TEST_F(BackgroundRelease, AnotherHolderIsStillBusy) {
  Lock lock{client, "job"};
  server.call({"SET", "job", "another", "EX", "100"});
  lock = {};
  EXPECT_FALSE(support::granted(Lock::try_acquire(client, "job")));
  EXPECT_EVENTUALLY(log.of(Kind::lost).size() == 1);
}

TEST_F(BackgroundRelease, TheExitWaitsForTheReplyAndReportsALoss) {
  testing::internal::CaptureStderr();
  support::Process child = support::Process::fork([this] {
    const auto* leaked = new Client{server.url(), {.timeout = 20s, .background_release = true}};
    {
      const Lock kept{*leaked, "kept"};
      const Lock lost{*leaked, "lost"};
      server.call({"DEL", "lost"});
      server.call({"SCRIPT", "FLUSH"});
    }
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    return 1;
  });
  EXPECT_TRUE(support::succeeds(child));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("lost \"lost\""));
  EXPECT_EQ(server.call({"EXISTS", "kept"}), 0);
}

TEST_F(BackgroundRelease, TheExitWaitsForTheListenerToHearOfALoss) {
  support::Process child = support::Process::fork([this] {
    const auto note_loss = [this](const latchkey::Event& event) {
      if (event.kind == Kind::lost) server.call({"SET", "heard", event.name});
    };
    const auto* leaked = new Client{
        server.url(), {.timeout = 20s, .on_event = note_loss, .background_release = true}};
    {
      const Lock lost{*leaked, "lost"};
      server.call({"DEL", "lost"});
    }
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    return 1;
  });
  EXPECT_TRUE(support::succeeds(child));
  EXPECT_EQ(server.call({"GET", "heard"}), "lost");
}

// Constructed before any client, so it is destroyed after the library's exit handler has run.
Lock global_lock;  // NOLINT(*-non-const-global-variables)

TEST_F(BackgroundRelease, ALockAtNamespaceScopeIsReleasedAtExit) {
  support::Process child = support::Process::fork([this] {
    const auto* leaked = new Client{server.url(), {.timeout = 20s, .background_release = true}};
    global_lock = Lock{*leaked, "job"};
    server.call({"SCRIPT", "FLUSH"});
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    return 1;
  });
  EXPECT_TRUE(support::succeeds(child));
  EXPECT_EQ(server.call({"EXISTS", "job"}), 0);
}

}  // namespace
}  // namespace background_release_test
