// Transfers in opposite directions, which deadlock if each side locks its own account first.
#include <atomic>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>

#include <latchkey/latchkey.hpp>

namespace {

using latchkey::Lock;
using latchkey::Resource;

/// Stands for a database: each read and each write is safe, but nothing joins them.
using Balances = std::map<std::string, std::atomic<int>>;

void transfer(const latchkey::Client& redis, Balances& balances, const std::string& from,
              const std::string& to, int amount) {
  const Lock both{redis, Resource::all({"account:" + from, "account:" + to})};
  balances.at(from) = balances.at(from) - amount;
  balances.at(to) = balances.at(to) + amount;
}

}  // namespace

int main() {
  const char* url = std::getenv("LATCHKEY_URL");
  const latchkey::Client redis{url != nullptr ? url : "redis://127.0.0.1:6379"};
  Balances balances;
  balances["ann"] = balances["bob"] = 100;

  std::thread other{[&] {
    for (int count = 0; count < 20; ++count) transfer(redis, balances, "ann", "bob", 3);
  }};
  for (int count = 0; count < 20; ++count) transfer(redis, balances, "bob", "ann", 1);
  other.join();
  return balances["ann"] == 60 && balances["bob"] == 140 ? EXIT_SUCCESS : EXIT_FAILURE;
}
