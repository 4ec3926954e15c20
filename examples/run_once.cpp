// Three hosts' timers fire, and the job runs once. A form is sent three times: it fails, is
// accepted, and is refused as a duplicate.

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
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

  const auto last = latchkey::last_run(redis, "hourly-report");
  if (last && last->result == latchkey::RunOnceResult::failed) {
    latchkey::reset_period(redis, "hourly-report");
  }

  int attempts = 0;
  int orders = 0;
  const auto place_order = [&] {
    if (++attempts == 1) throw std::runtime_error{"the warehouse didn't answer"};
    ++orders;
  };
  const auto submit = [&] {
    const latchkey::RunOnceOptions options{.tolerance = 0s, .give_back_on_throw = true};
    const auto result = latchkey::try_run_once(redis, "cart:17", 10s, place_order, options);
    if (result == latchkey::RunOnceResult::running) return "being placed; ask again";
    if (result == latchkey::RunOnceResult::failed) return "interrupted; check your orders";
    return result == latchkey::RunOnceResult::ran ? "placed" : "already placed";
  };
  for (int click = 0; click < 3; ++click) {
    try {
      std::cout << submit() << '\n';
    } catch (const std::runtime_error& error) {
      std::cout << error.what() << '\n';
    }
  }
  return reports == 1 && attempts == 2 && orders == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
