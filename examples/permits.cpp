// Eight workers, of which at most three call a fragile service at a time.
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <vector>

#include <latchkey/latchkey.hpp>

namespace {

std::atomic<int> callers = 0;
std::atomic<bool> overloaded = false;

void call_the_service() {
  if (++callers > 3) overloaded = true;
  std::this_thread::sleep_for(std::chrono::milliseconds{20});
  --callers;
}

}  // namespace

int main() {
  using latchkey::Lock;
  using latchkey::Resource;
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};

  std::vector<std::thread> workers(8);
  for (std::thread& worker : workers) {
    worker = std::thread{[&redis] {
      const Lock permit{redis, Resource::permit("geocoder", 3)};
      call_the_service();
    }};
  }
  for (std::thread& worker : workers) worker.join();
  return overloaded ? EXIT_FAILURE : EXIT_SUCCESS;
}
