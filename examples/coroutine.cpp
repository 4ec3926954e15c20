// co_await, with the smallest coroutine type that can be waited for. Use your framework's own.
#include <chrono>
#include <coroutine>
#include <cstdlib>
#include <exception>
#include <future>
#include <utility>

#include <latchkey/latchkey.hpp>

namespace {

using namespace std::chrono_literals;

struct Task {
  struct promise_type {
    Task get_return_object() { return {promise.get_future()}; }
    static std::suspend_never initial_suspend() { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    void return_value(bool value) { promise.set_value(value); }
    void unhandled_exception() { promise.set_exception(std::current_exception()); }
    std::promise<bool> promise;
  };
  std::future<bool> result;
};

Task publish_report(latchkey::Client redis) {
  const latchkey::LockOptions options{.ttl = 10s};
  latchkey::Lock lock = co_await latchkey::co_acquire(redis, "report", 5s, options);
  if (!lock) co_return false;  // It stayed busy.
  // From here on, this runs on one of the client's callback threads.
  const latchkey::ReleaseResult result = co_await latchkey::co_release(std::move(lock));
  co_return result == latchkey::ReleaseResult::released;
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};
  Task first = publish_report(redis);
  Task second = publish_report(redis);
  return first.result.get() && second.result.get() ? EXIT_SUCCESS : EXIT_FAILURE;
}
