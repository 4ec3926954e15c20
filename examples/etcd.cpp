// The same Lock, on etcd: only the line that connects is different.

#include <cstdlib>
#include <iostream>

#include <latchkey/etcd.hpp>
#include <latchkey/latchkey.hpp>

int main() {
  const char* setting = std::getenv("LATCHKEY_ETCD_URL");
  const char* url = setting != nullptr ? setting : "etcd://127.0.0.1:2379";

  const latchkey::Client etcd = latchkey::etcd::connect(url, {.prefix = "app/"});
  const latchkey::Lock lock{etcd, "report", {.fencing = true}};
  std::cout << "holding app/report under fence " << lock.fence() << '\n';

  const latchkey::Lock second = latchkey::Lock::try_acquire(etcd, "report");
  return lock.held() && !second.held() ? 0 : 1;
}
