// ClientOptions::background_release.
#include "contract/suite.hpp"

namespace contract {

TEST_P(Contract, AClientNeverFindsItsOwnBackgroundReleaseBusy) {
  const Client quick = connect({.timeout = kPatience, .background_release = true});
  for (int cycle = 0; cycle < 50; ++cycle) {
    const Lock lock = Lock::try_acquire(quick, "job");
    ASSERT_TRUE(lock) << cycle;
  }
  EXPECT_TRUE(support::granted(Lock::try_acquire_for(rival, "job", kPatience)));
}

}  // namespace contract
