// Eight callers miss one cache entry, and one of them builds it. After an invalidation, the next
// caller builds it again.

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <latchkey/single_flight.hpp>

using namespace std::chrono_literals;

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};

  std::atomic<int> renders = 0;
  std::atomic<int> served = 0;
  const auto render_home = [&] {
    ++renders;
    std::this_thread::sleep_for(100ms);
    return "<h1>Home</h1>";
  };
  const auto visit = [&] {
    const std::optional<std::string> page =
        latchkey::single_flight(redis, "page:home", 1min, render_home, {.wait = 5s});
    if (page == "<h1>Home</h1>") ++served;
  };

  latchkey::single_flight_invalidate(redis, "page:home");  // An earlier run may have left it.
  std::vector<std::jthread> visitors(8);
  for (std::jthread& visitor : visitors) visitor = std::jthread{visit};
  visitors.clear();

  latchkey::single_flight_invalidate(redis, "page:home");
  visit();

  std::cout << served << " served, " << renders << " rendered\n";
  return served == 9 && renders == 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
