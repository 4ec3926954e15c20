// Readers hold together, and a writer waits for them.

#include <cstdlib>
#include <future>
#include <iostream>
#include <mutex>
#include <shared_mutex>

#include <latchkey/shared_mutex.hpp>

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};

  latchkey::SharedMutex prices{redis, "prices"};
  const std::shared_lock reading{prices};

  const bool read = std::async(std::launch::async, [&] {
                      return std::shared_lock{prices, std::try_to_lock}.owns_lock();
                    }).get();
  const bool wrote = std::async(std::launch::async, [&] {
                       return std::unique_lock{prices, std::try_to_lock}.owns_lock();
                     }).get();

  std::cout << std::boolalpha << "another reader got in: " << read << "; a writer: " << wrote
            << '\n';
  return read && !wrote ? EXIT_SUCCESS : EXIT_FAILURE;
}
