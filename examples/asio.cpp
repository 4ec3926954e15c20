// Three jobs take turns on one Asio loop, which never blocks.
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>
#include <thread>
#include <utility>

#include <latchkey/latchkey.hpp>

namespace {

using namespace std::chrono_literals;
using latchkey::Lock;

/// Calls `handler(error, lock)` on the loop.
template <class Handler>
void acquire_on(asio::io_context& loop, const latchkey::Client& redis, Handler handler) {
  // The guard keeps loop.run() from returning during the wait.
  auto done = [work = asio::make_work_guard(loop), handler](std::exception_ptr error, Lock lock) {
    // This is a latchkey thread.
    asio::post(work.get_executor(), [handler, error, lock = std::move(lock)]() mutable {
      handler(error, std::move(lock));  // This is the loop.
    });
  };
  latchkey::async_acquire(redis, "printer", 10s, {.watchdog = true}, std::move(done));
}

}  // namespace

int main() {
  asio::io_context loop;  // Before the client, whose destructor waits for running completions.
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};

  int printing = 0;  // Only the loop touches these.
  int printed = 0;
  for (int job = 1; job <= 3; ++job) {
    acquire_on(loop, redis, [&, job](const std::exception_ptr& error, Lock lock) {
      if (error) std::rethrow_exception(error);
      if (!lock || ++printing > 1 || !loop.get_executor().running_in_this_thread()) return;
      std::cout << "job " << job << " prints on thread " << std::this_thread::get_id() << '\n';

      // The Lock goes with the timer's handler, and then releases in the background.
      const auto timer = std::make_shared<asio::steady_timer>(loop, 10ms);
      timer->async_wait([&, timer, lock = std::move(lock)](const asio::error_code&) {
        --printing;
        ++printed;
      });
    });
  }
  std::cout << "the loop runs on thread " << std::this_thread::get_id() << '\n';
  loop.run();
  return printed == 3 ? EXIT_SUCCESS : EXIT_FAILURE;
}
