// Eight callers miss one cache entry, and one of them builds it.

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

  std::vector<std::jthread> visitors(8);
  for (std::jthread& visitor : visitors) visitor = std::jthread{visit};
  visitors.clear();

  // No render at all if an earlier run left the entry.
  std::cout << served << " served, " << renders << " rendered\n";
  return served == 8 && renders <= 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
