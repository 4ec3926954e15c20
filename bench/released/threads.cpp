// Usage: threads URL PREFIX THREADS MILLISECONDS
// Prints the cycles a second of so many threads on one Client, each with a name of its own.

#include <atomic>
#include <chrono>
#include <iostream>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include <latchkey/lock.hpp>

int main(int count, char** arguments) {
  if (count != 5) return 2;
  const latchkey::Client client{arguments[1], {.prefix = arguments[2]}};
  const int size = std::stoi(arguments[3]);
  std::atomic<bool> over{false};
  std::atomic<long> cycles{0};
  std::latch ready{size + 1};
  std::vector<std::jthread> threads;
  while (std::ssize(threads) < size) {
    threads.emplace_back([&, name = std::to_string(threads.size())] {
      const auto cycle = [&] { const latchkey::Lock lock{client, name}; };
      cycle();
      ready.arrive_and_wait();
      long own = 0;
      for (; !over; ++own) cycle();
      cycles += own;
    });
  }
  ready.arrive_and_wait();
  const auto start = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(std::chrono::milliseconds{std::stoi(arguments[4])});
  over = true;
  threads.clear();
  const std::chrono::duration<double> length = std::chrono::steady_clock::now() - start;
  std::cout << static_cast<double>(cycles) / length.count() << '\n';
}
