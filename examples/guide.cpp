// The steps of docs/guide.md, on the server at LATCHKEY_URL.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>

#include <latchkey/latchkey.hpp>

using namespace std::chrono_literals;

namespace {

int batches_left = 3;

void import_a_batch() {
  --batches_left;
}

latchkey::Client connect(const std::string& url) {
  const auto log_warnings = [](const latchkey::Event& event) {
    if (event.warning()) std::cerr << event.message + '\n';
  };
  latchkey::Client redis{url, {.prefix = "shop:", .on_event = log_warnings}};
  redis.ping();  // Throws now if the server can't be used.
  return redis;
}

bool run_import(const latchkey::Client& redis) {
  auto lock = latchkey::Lock::try_acquire_for(redis, "import", 5s, {.ttl = 10s, .margin = 1s});
  if (!lock) return false;  // Still busy after 5 s.

  while (lock.held() && batches_left > 0) import_a_batch();
  if (lock.release() == latchkey::ReleaseResult::lost) std::cerr << "the import lost its lock\n";
  return batches_left == 0;
}

void deposit(const latchkey::Client& redis, int amount) {
  const latchkey::Lock lock{redis, "account", {.fencing = true}};
  const auto balance = latchkey::fenced_get(redis, "balance", lock.fence());
  const int sum = std::stoi(balance.value_or("0")) + amount;
  latchkey::fenced_set(redis, "balance", std::to_string(sum), lock.fence());
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis = connect(url != nullptr ? url : "redis://127.0.0.1:6379");

  deposit(redis, 10);
  return run_import(redis) ? EXIT_SUCCESS : EXIT_FAILURE;
}
