// A holder outlasts its lease. The resource, in Redis or in this process, refuses its fence.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>

#include <latchkey/latchkey.hpp>

using namespace std::chrono_literals;

namespace {

void deposit_in_redis(const latchkey::Client& redis, const latchkey::Lock& lock) {
  const auto balance = latchkey::fenced_get(redis, "balance", lock.fence());
  const int sum = std::stoi(balance.value_or("0")) + 10;
  latchkey::fenced_set(redis, "balance", std::to_string(sum), lock.fence());
}

class Account {
 public:
  void deposit(const latchkey::Lock& lock) {
    guard_.run(lock.fence(), [this] { balance_ += 10; });
  }

 private:
  latchkey::FenceGuard guard_;
  int balance_ = 0;
};

bool refused(const auto& write) {
  try {
    write();
    return false;
  } catch (const latchkey::Error& error) {
    std::cout << error.what() << '\n';
    return error.code() == latchkey::Errc::stale_fence;
  }
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379",
                               {.prefix = "latchkey-example:"}};
  Account account;

  const latchkey::Lock stale{redis, "account", {.ttl = 500ms, .watchdog = false, .fencing = true}};
  const latchkey::Lock current{redis, "account", {.fencing = true}};  // Once `stale` has expired.
  deposit_in_redis(redis, current);
  account.deposit(current);

  const bool safe =
      refused([&] { deposit_in_redis(redis, stale); }) && refused([&] { account.deposit(stale); });
  return safe ? EXIT_SUCCESS : EXIT_FAILURE;
}
