// No recipe sends more requests than it needs.

#include "recipes/fixture.hpp"
#include "support/request_log.hpp"

namespace recipes {
namespace {

using testing::ElementsAre;

class RoundTrips : public WithRedis {
 protected:
  /// Leaves out the routine checks of markers, and the readings of the server's status.
  std::vector<std::string> scripts_since() {
    std::vector<std::string> names = requests.take_names();
    std::erase_if(names, [](const std::string& name) { return name == "GET" || name == "INFO"; });
    return names;
  }

  support::RequestLog requests{server};
};

TEST_F(RoundTrips, ARunIsOneScriptAndTwoPipelinedReleasesAndASkipIsOneScript) {
  const auto nothing = [] {};
  EXPECT_TRUE(run_once(client, "warm", 1h, nothing));
  requests.take();
  EXPECT_EQ(try_run_once(client, "job", 1h, nothing), RunOnceResult::ran);
  EXPECT_THAT(scripts_since(), ElementsAre("EVALSHA", "EVALSHA", "EVALSHA"));
  EXPECT_EQ(try_run_once(client, "job", 1h, nothing), RunOnceResult::done);
  EXPECT_THAT(scripts_since(), ElementsAre("EVALSHA"));
}

TEST_F(RoundTrips, AMissIsAReadTwoScriptsAndAReleaseInTheBackground) {
  const auto fetch = [&](const char* name) {
    EXPECT_EQ(single_flight(client, name, 1h, [] { return "built"; }), "built");
    wait_until("the release", [&] { return server.keys("*:flight:*").empty(); });
  };
  fetch("warm");
  requests.take();
  fetch("page");
  EXPECT_THAT(requests.take_names(), ElementsAre("GET", "EVALSHA", "EVALSHA", "EVALSHA"));
}

}  // namespace
}  // namespace recipes
