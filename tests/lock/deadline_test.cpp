#include "lock/fixture.hpp"

namespace sim {
namespace {

TEST(Deadline, CannotBeMovedOnceSeenToHavePassed) {
  const Time start{1h};
  detail::Deadline deadline{start + 10ms};
  EXPECT_TRUE(deadline.move_to(start + 20ms, start));
  EXPECT_EQ(deadline.remaining(start + 20ms), 0ms);
  // A renewal that read the clock just before the observer did.
  EXPECT_FALSE(deadline.move_to(start + 1h, start + 19ms));
  EXPECT_EQ(deadline.remaining(start + 19ms), 0ms);
}

}  // namespace
}  // namespace sim
