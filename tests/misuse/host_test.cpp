// What a host program may do to the library.
#include <pthread.h>

#include <functional>

#include <latchkey/latchkey.hpp>

#include "misuse/hidden_library.hpp"
#include "support/gtest.hpp"
#include "support/redis_server.hpp"

namespace {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::Lock;

class Host : public testing::Test {
 protected:
  /// Cancels a thread while `wait` is queued for "job", and then lets it have the lock.
  void cancel_while_waiting(std::function<void()> wait) const {
    Lock holder{client, "job"};
    pthread_t thread{};
    const auto body = [](void* function) -> void* {
      (*static_cast<std::function<void()>*>(function))();
      return nullptr;
    };
    ASSERT_EQ(pthread_create(&thread, nullptr, body, &wait), 0);
    EXPECT_EVENTUALLY(latchkey::inspect(client, "job").waiters == 1);
    pthread_cancel(thread);
    holder.release();
    void* result = nullptr;
    pthread_join(thread, &result);
    EXPECT_EQ(result, PTHREAD_CANCELED);
    EXPECT_EQ(server.call({"EXISTS", "job"}), 0);
  }

  support::RedisServer server;
  const Client client{server.url(), {.timeout = 20s}};
};

TEST_F(Host, FencedWritesFromTheProgramAndFromAHiddenLibraryAllLand) {
  for (const char* value : {"a", "b", "c"}) {
    latchkey::fenced_set(client, "value", "the program's", 7);
    EXPECT_EQ(latchkey::fenced_get(client, "value", 7), "the program's");
    set_from_hidden_library(client, "value", value, 7);
    EXPECT_EQ(latchkey::fenced_get(client, "value", 7), value);
  }
}

TEST_F(Host, ACancelledThreadEndsAfterItsWaitAndReleasesItsLock) {
  cancel_while_waiting([&] {
    const Lock lock{client, "job", {.ttl = 1h}};
    pthread_testcancel();
  });
}

TEST_F(Host, APendingCancellationSurvivesListenersAndDestructors) {
  cancel_while_waiting([&] {
    {
      const auto listener = [](const latchkey::Event&) { pthread_testcancel(); };
      latchkey::Mutex mutex{Client{server.url(), {.timeout = 20s, .on_event = listener}}, "job"};
      const std::lock_guard guard{mutex};
    }
    pthread_testcancel();
  });
}

}  // namespace
