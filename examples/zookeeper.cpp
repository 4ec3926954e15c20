// The same Lock, on ZooKeeper: only the line that connects is different.

#include <cstdlib>
#include <iostream>
#include <string>

#include <latchkey/latchkey.hpp>
#include <latchkey/zookeeper.hpp>

int main() {
  const char* setting = std::getenv("LATCHKEY_ZOOKEEPER_URL");
  const std::string url = setting != nullptr ? setting : "zk://127.0.0.1:2181";

  const latchkey::Client zookeeper = latchkey::zookeeper::connect(url + "/app/locks");
  const latchkey::Lock lock{zookeeper, "report", {.fencing = true}};
  std::cout << "holding /app/locks/report under fence " << lock.fence() << '\n';

  const latchkey::Lock second = latchkey::Lock::try_acquire(zookeeper, "report");
  return lock.held() && !second.held() ? 0 : 1;
}
