// The watchdog keeps a lock past its TTL, and lost() tells the work when to stop.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <stop_token>
#include <thread>

#include <latchkey/latchkey.hpp>

using namespace std::chrono_literals;

namespace {

void do_a_step() {
  std::this_thread::sleep_for(10ms);
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};
  const auto began = std::chrono::steady_clock::now();

  // If this process dies, the lock is free within `ttl`. If it hangs, within `max_hold`.
  latchkey::Lock lock{redis, "import", {.ttl = 1500ms, .max_hold = 2s, .margin = 100ms}};
  const std::stop_token lost = lock.lost();  // Fires `margin` before the lease ends.
  while (!lost.stop_requested()) do_a_step();

  const std::chrono::duration<double> held = std::chrono::steady_clock::now() - began;
  std::cout << "Held a lock with a TTL of 1.5 s for " << held.count() << " s\n";
  return held > 1500ms && lock.release() == latchkey::ReleaseResult::lost ? EXIT_SUCCESS
                                                                          : EXIT_FAILURE;
}
