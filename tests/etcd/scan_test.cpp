#include <latchkey/list.hpp>

#include "etcd/fixture.hpp"

namespace etcd_test {
namespace {

TEST_F(Etcd, ListReadsFewerKeysInAStepWhenTheyAreLong) {
  std::vector<Lock> locks;
  for (int index = 100; index < 210; ++index) {
    locks.emplace_back(client, std::to_string(index) + std::string(6000, 'k'), kLasting);
  }
  std::uint64_t examined = 0;
  std::size_t found = 0;
  latchkey::list(rival, "??9*", [&](const latchkey::ListPage& page) {
    EXPECT_LE(page.keys_examined - examined, examined == 0 ? 64U : 43U);
    examined = page.keys_examined;
    found += page.locks.size();
    return true;
  });
  EXPECT_EQ(found, 11U);
}

}  // namespace
}  // namespace etcd_test
