// A lock for one scope, and a fenced lock that is waited for only so long.

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include <latchkey/latchkey.hpp>

using namespace std::chrono_literals;

namespace {

int rows = 0;

bool more_work() {
  return rows < 3;
}

void write_row(std::int64_t fence) {
  std::cout << "row " << ++rows << ", with fence " << fence << '\n';
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  if (url == nullptr) url = "redis://127.0.0.1:6379";

  latchkey::Client redis{url};

  {
    latchkey::Lock lock{redis, "order:1001"};  // Waits its turn.
    // One process at a time gets here. The watchdog renews the lock until the scope ends.
  }  // Released.

  if (auto lock = latchkey::Lock::try_acquire_for(redis, "report", 2s, {.fencing = true})) {
    while (lock.held() && more_work()) write_row(lock.fence());
  }

  return more_work() ? EXIT_FAILURE : EXIT_SUCCESS;
}
