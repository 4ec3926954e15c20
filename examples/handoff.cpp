// A lock that changes hands, and then its kind, without ever being free; and finding a stuck one.
#include <cstdlib>
#include <iostream>
#include <string>

#include <latchkey/latchkey.hpp>
#include <latchkey/list.hpp>

using namespace std::chrono_literals;
using latchkey::Lock;

namespace {

std::string submit(const latchkey::Client& redis) {
  Lock lock{redis, "export:7", {.ttl = 10min}};  // Long enough for the message to arrive.
  std::string handoff = lock.detach();           // Send it along with the job.
  return handoff;
}

bool work(const latchkey::Client& redis, const std::string& handoff) {
  const Lock lock = Lock::adopt(redis, handoff, {.fencing = true});
  if (!lock) return false;  // It expired, or this message was delivered twice.
  std::cout << "exporting under fence " << lock.fence() << '\n';
  return true;
}

bool rebuild_and_read(const latchkey::Client& redis) {
  Lock lock{redis, "catalog"};
  std::cout << "rebuilding\n";
  if (!lock.downgrade()) return false;  // It was lost.
  std::cout << "reading what was just written, beside other readers\n";
  return Lock::try_acquire(redis, latchkey::Resource::shared("catalog")).release() ==
         latchkey::ReleaseResult::released;
}

void break_locks_of_dead_host(const latchkey::Client& redis) {
  for (const auto& [name, info] : latchkey::list(redis, "order:*")) {
    for (const auto& holder : info.holders) {
      if (holder.owner == "web-3") latchkey::break_lock(redis, name, holder.token);
    }
  }
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};

  const std::string handoff = submit(redis);
  const bool worked_once = work(redis, handoff) && !work(redis, handoff);

  Lock stuck{redis, "order:1", {.owner = "web-3"}};
  break_locks_of_dead_host(redis);
  const bool broken = stuck.release() == latchkey::ReleaseResult::lost;
  return worked_once && broken && rebuild_and_read(redis) ? EXIT_SUCCESS : EXIT_FAILURE;
}
