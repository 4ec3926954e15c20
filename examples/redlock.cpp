// A lock on a majority of independent servers, and the middle step of a move to one Redis.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include <latchkey/latchkey.hpp>
#include <latchkey/redlock.hpp>

using namespace std::chrono_literals;

namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr) throw std::runtime_error{std::string{"set "} + name};
  return value;
}

bool busy(const latchkey::Client& client) {
  const latchkey::Lock lock = latchkey::Lock::try_acquire(client, "report");
  return lock.empty();
}

bool lock_on_a_majority(const std::vector<std::string>& urls) {
  const latchkey::Client quorum = latchkey::redlock::connect(urls);
  quorum.ping();  // Throws if the nodes are not independent.
  const latchkey::Lock lock{quorum, "report", {.ttl = 10s}};
  return lock.held() && busy(quorum);
}

bool lock_on_both(const latchkey::Client& quorum, const latchkey::Client& next) {
  const latchkey::Lock old_lock{quorum, "report"};
  const latchkey::Lock new_lock{next, "report"};
  const bool held = old_lock.held() && new_lock.held();
  return held && busy(quorum) && busy(next);
}

}  // namespace

int main() try {
  std::vector<std::string> urls;
  std::istringstream list{setting("LATCHKEY_REDLOCK_URLS")};
  for (std::string url; std::getline(list, url, ',');) urls.push_back(url);

  const latchkey::Client next{setting("LATCHKEY_URL")};
  if (!lock_on_a_majority(urls) || !lock_on_both(latchkey::redlock::connect(urls), next)) return 1;
  std::cout << "held on a majority of " << urls.size() << " nodes, then on both stores\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
