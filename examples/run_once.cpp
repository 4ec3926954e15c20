// Three hosts' timers fire, and the job runs once. A form is sent twice, and accepted once.

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>

#include <latchkey/run_once.hpp>

using namespace std::chrono_literals;

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  // A prefix of its own, or a second run within the hour would find the period spent.
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379",
                               {.prefix = "example-" + std::to_string(getpid()) + ':'}};

  int reports = 0;
  const auto send_report = [&] { ++reports; };
  for (int host = 0; host < 3; ++host) {
    latchkey::run_once(redis, "hourly-report", 1h, send_report);
  }

  int orders = 0;
  const auto place_order = [&] { ++orders; };
  for (int click = 0; click < 2; ++click) {
    if (!latchkey::run_once(redis, "checkout:cart-17", 10s, place_order, {.tolerance = 0s})) {
      std::cout << "already submitted\n";
    }
  }
  return reports == 1 && orders == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
