#include <cstddef>

#include <latchkey/lock.hpp>

#include "support/gtest.hpp"
#include "support/redis_server.hpp"

namespace {
thread_local int allocations = 0;
}

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,*-identifier-naming,*-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,*-identifier-naming,*-declaration-parameter-name)

namespace {

// A lone caller does all the work on its own thread.
TEST(Allocations, APlainCycleMakesAtMostEight) {
  const support::RedisServer server;
  const latchkey::Client client{server.url(), {.timeout = support::kPatience}};
  for (const char* name : {"short", "a name that is too long for a string's own buffer"}) {
    const auto cycle = [&] { const latchkey::Lock lock{client, name}; };
    for (int count = 0; count < 10; ++count) cycle();
    allocations = 0;
    for (int count = 0; count < 100; ++count) cycle();
    const int made = allocations;
    EXPECT_GE(made, 100) << "the count works";
    EXPECT_LE(made, 800) << name;
  }
}

}  // namespace
