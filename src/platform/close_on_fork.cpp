#include "platform/close_on_fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstddef>

namespace latchkey::detail {
namespace {

// A fixed table, because a fork handler can take no lock. Sockets beyond it stay open in a child.
constexpr std::size_t table_size = 1024;
using Slot = std::atomic<int>;  // A descriptor plus one; 0: unused.
constinit std::array<Slot, table_size> descriptors{};

void replace_first(int old_value, int new_value) {
  for (Slot& slot : descriptors) {
    int expected = old_value;
    if (slot == old_value && slot.compare_exchange_strong(expected, new_value)) return;
  }
}

void close_all() {
  for (Slot& slot : descriptors) {
    if (slot != 0) close(slot.exchange(0) - 1);
  }
}

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, close_all);

}  // namespace

CloseOnFork::CloseOnFork(int fd) : fd_{fd} {
  replace_first(0, fd_ + 1);
}

CloseOnFork::~CloseOnFork() {
  replace_first(fd_ + 1, 0);
}

}  // namespace latchkey::detail
