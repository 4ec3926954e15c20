#include "support/wait.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <thread>

namespace support {

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds limit) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (auto pause = 500us;; pause = std::min(pause * 5 / 4, 20'000us)) {
    // The clock is read first, so that a stall never ends the wait without one more look.
    const bool last_look = std::chrono::steady_clock::now() >= deadline;
    if (condition()) return true;
    if (last_look) return false;
    std::this_thread::sleep_for(pause);
  }
}

void wait_until(std::string_view what, const std::function<bool()>& condition) {
  if (!eventually(condition)) throw std::runtime_error("gave up waiting for " + std::string{what});
}

}  // namespace support
