// How much memory large names and values take, and that it is given back.

#include <malloc.h>

#include <fstream>

#include <latchkey/break_lock.hpp>
#include <latchkey/fence.hpp>
#include <latchkey/lock.hpp>

#include "support/gtest.hpp"
#include "support/redis_server.hpp"

namespace {

constexpr double mebibyte = 1024 * 1024;

double heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

double peak_resident() {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

TEST(Memory, ALockOnManyLongNamesTakesASmallMultipleOfThem) {
  const support::RedisServer server;
  const latchkey::Client client{server.url(), {.timeout = support::kPatience}};
  const double before = peak_resident();
  ASSERT_GT(before, 0);
  std::vector<std::string> names(1024, std::string(65'536, 'n'));
  for (std::size_t index = 0; index < names.size(); ++index) {
    names[index].replace(0, 6, '{' + std::to_string(1000 + index) + '}');
  }
  latchkey::Lock lock{
      client, latchkey::Resource::all(std::move(names)), {.ttl = std::chrono::hours{1}}};
  EXPECT_TRUE(lock.extend(std::chrono::hours{2}));
  EXPECT_EQ(lock.release(), latchkey::ReleaseResult::released);
  EXPECT_LT((peak_resident() - before) / mebibyte, 3 * 64);
}

TEST(Memory, TheHoldersThatABreakHasReadAreForgotten) {
  const support::RedisServer server;
  const latchkey::Client client{server.url(), {.timeout = support::kPatience}};
  std::vector<latchkey::Lock> readers;
  while (readers.size() < 50) {
    readers.emplace_back(client, latchkey::Resource::shared("job"),
                         latchkey::LockOptions{.owner = std::string(60'000, 'o')});
  }
  const double before = heap_in_use();
  EXPECT_TRUE(latchkey::break_lock(client, "job", readers.front().token()));
  EXPECT_EVENTUALLY(heap_in_use() - before < mebibyte);
  EXPECT_EVENTUALLY(!readers.front().held());
}

void expect_buffers_to_shrink(const support::RedisServer& server) {
  const latchkey::Client client{server.url(), {.timeout = support::kPatience}};
  latchkey::fenced_set(client, "value", "small", 1);
  const double before = heap_in_use();
  latchkey::fenced_set(client, "value", std::string(latchkey::detail::max_value_size, 'v'), 1);
  EXPECT_EQ(latchkey::fenced_get(client, "value", 1).value_or("").size(),
            latchkey::detail::max_value_size);
  EXPECT_EVENTUALLY(heap_in_use() - before < mebibyte);
}

TEST(Memory, BuffersShrinkAfterALargeValue) {
  expect_buffers_to_shrink(support::RedisServer{});
}

#if WITH_TLS
TEST(Memory, BuffersShrinkAfterALargeValueOverTls) {
  const support::Certificates certificates;
  expect_buffers_to_shrink(support::RedisServer{{.tls = &certificates}});
}
#endif

}  // namespace
