// The options that a production Redis calls for, tried on the server at LATCHKEY_URL.

#include <cstdlib>
#include <iostream>

#include <latchkey/lock.hpp>

using namespace std::chrono_literals;

namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

latchkey::Client connect(const std::string& url) {
  latchkey::ClientOptions options{.prefix = "app:"};
  options.credentials = [] {
    return latchkey::Credentials{setting("REDIS_USER"), setting("REDIS_PASSWORD")};
  };
  options.on_event = [](const latchkey::Event& event) {
    if (event.warning()) std::cerr << event.message << '\n';
  };
  return latchkey::Client{url, options};
}

}  // namespace

int main() {
  const std::string url = setting("LATCHKEY_URL");
  const latchkey::Client redis = connect(url);

  try {
    const latchkey::Lock lock{redis, "payout", {.ttl = 1s, .replicas = 1}};
    std::cout << "The primary and a replica have the lock.\n";
  } catch (const latchkey::Error& error) {
    if (error.code() != latchkey::Errc::not_replicated) throw;
    std::cout << "No replica confirmed it, so it was given back.\n";
  }

  // Either way, it is free again.
  const latchkey::Lock again = latchkey::Lock::try_acquire(redis, "payout");
  return again ? 0 : 1;
}
