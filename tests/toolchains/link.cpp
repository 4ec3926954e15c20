// What scripts/check toolchains links for a system whose programs it can't run.
#include <latchkey/latchkey.hpp>
#include <latchkey/list.hpp>
#include <latchkey/testing.hpp>

int main(int argc, char** argv) {
  const latchkey::Client client =
      argc > 1 ? latchkey::Client{argv[1]} : latchkey::testing::Store{}.client();
  const latchkey::Lock lock{client, "job", {.watchdog = true}};
  return lock.held() && latchkey::list(client).size() == 1 ? 0 : 1;
}
