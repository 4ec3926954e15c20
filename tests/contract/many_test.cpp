// list() and break_lock(), with more locks and holders than one step takes.
#include <latchkey/list.hpp>

#include "contract/suite.hpp"

namespace contract {

TEST_P(Contract, ListGoesOnOverSeveralStepsAndTakesLongPatterns) {
  const std::string stem(200, 'a');
  std::vector<Lock> locks;
  for (int index = 100; index < 170; ++index) {
    locks.emplace_back(client, stem + std::to_string(index), LockOptions{.ttl = kLong});
  }
  std::string stars;
  for (int count = 0; count < 150; ++count) stars += "*a";

  EXPECT_EQ(latchkey::list(rival, stars + '*').size(), 70U);
  EXPECT_EQ(latchkey::list(rival, stars + "*12?").size(), 10U);
  EXPECT_EQ(latchkey::list(rival, stars + stars + '*').size(), 0U);
}

TEST_P(Contract, EachOfManyReadersIsBrokenOnceAndAlone) {
  if (!features.groups) return;
  const auto read = [this](const std::string& owner) {
    return Lock{client, Resource::shared("job"), {.ttl = kLong, .owner = owner}};
  };
  std::vector<Lock> readers;
  readers.reserve(40);
  for (int index = 0; index < 40; ++index) readers.push_back(read("web " + std::to_string(index)));
  const auto break_one = [this](std::string_view token, bool keep_out) {
    return latchkey::break_lock(rival, "job", token, {.keep_out = keep_out});
  };

  EXPECT_TRUE(break_one(readers[0].token(), true));
  const std::string gone{readers[1].token()};
  readers[1].release();
  EXPECT_FALSE(break_one(gone, true));
  Lock late = read("late");
  for (std::size_t index = 2; index < readers.size(); ++index) {
    EXPECT_TRUE(break_one(readers[index].token(), index % 2 == 0)) << index;
  }
  EXPECT_FALSE(break_one(readers[2].token(), true));
  EXPECT_FALSE(break_one(readers[3].token(), false));

  EXPECT_TRUE(late.extend(kLong));
  EXPECT_TRUE(break_one(late.token(), false));
  EXPECT_EQ(latchkey::inspect(rival, "job").holder_count, 20U) << "the placeholders";
  for (Lock& reader : readers) reader.release();
  EXPECT_TRUE(is_free("job"));
}

}  // namespace contract
