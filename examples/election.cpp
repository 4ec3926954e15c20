// Two candidates lead in turn, and an observer follows them.

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include <latchkey/election.hpp>

using namespace std::chrono_literals;

namespace {

void schedule_jobs(std::int64_t /* fence, to send with each write */) {
  std::this_thread::sleep_for(10ms);
}

void stand(std::stop_token stop, const latchkey::Client& redis, const std::string& address) {
  const latchkey::Election election{redis, "scheduler", {.ttl = 10s}};
  while (const auto leadership = election.campaign(address, stop)) {
    while (!leadership->stop_token().stop_requested()) schedule_jobs(leadership->fence());
  }
}

void await_leader(const latchkey::Election& election, const std::string& address) {
  std::stop_source found;
  const auto on_change = [&](const std::optional<latchkey::Leader>& leader) {
    std::cout << (leader ? leader->value : "nobody") << " leads\n";
    if (leader && leader->value == address) found.request_stop();
  };
  election.observe(on_change, found.get_token());
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};
  redis.ping();  // A candidate would wait for the server instead.
  const latchkey::Election election{redis, "scheduler"};

  std::jthread first{stand, redis, "web-1:8080"};
  await_leader(election, "web-1:8080");
  const std::jthread second{stand, redis, "web-2:8080"};
  first.request_stop();
  await_leader(election, "web-2:8080");
  return election.leader().value().value == "web-2:8080" ? EXIT_SUCCESS : EXIT_FAILURE;
}
