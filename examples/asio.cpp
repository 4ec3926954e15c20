// Three jobs take turns on one Asio loop, which never blocks.

// Asio 1.22 doesn't see that clang has coroutines.
#define ASIO_HAS_CO_AWAIT 1

#include <asio/awaitable.hpp>
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <utility>

#include <latchkey/asio.hpp>

namespace {

using namespace std::chrono_literals;

int printing = 0;  // Only the loop touches it.

asio::awaitable<bool> print(int job) {
  const bool alone = ++printing == 1;
  asio::steady_timer timer{co_await asio::this_coro::executor, 10ms};
  co_await timer.async_wait(asio::use_awaitable);
  std::cout << "job " << job << " has printed\n";
  --printing;
  co_return alone;
}

asio::awaitable<bool> print_in_turn(latchkey::AsioClient locks, int job) {
  const latchkey::Lock lock = co_await locks.async_acquire("printer", 10s, asio::use_awaitable);
  if (!lock) co_return false;  // It stayed busy.
  co_return co_await print(job);
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};
  asio::io_context loop;
  const latchkey::AsioClient locks{loop.get_executor(), redis};

  int printed = 0;
  for (int job = 1; job <= 3; ++job) {
    asio::co_spawn(loop, print_in_turn(locks, job),
                   [&](const std::exception_ptr& error, bool done) {
                     if (error) std::rethrow_exception(error);
                     if (done) ++printed;
                   });
  }
  loop.run();
  return printed == 3 ? EXIT_SUCCESS : EXIT_FAILURE;
}
