// Which cluster a URL stands for. Proxies give the one server of each cluster several addresses.

#include <algorithm>

#include "etcd/membership.hpp"
#include "fixture.hpp"
#include "gateway_proxy.hpp"
#include "support/fault_proxy.hpp"

namespace etcd_test {
namespace {

using support::FaultProxy;

/// One letter for each address: A or B answers, a or b did before it failed, - has only failed,
/// and ? has yet to answer. Gives the cluster, with ? if the vote is pending and ! if disputed.
std::string vote_of(std::string_view addresses, char known = 0) {
  using namespace latchkey::detail::etcd;
  using State = Member::Identity::State;
  std::vector<Member::Identity> identities;
  for (const char c : addresses) {
    if (c == '?') identities.push_back({});
    if (c == '-') identities.push_back({State::failing});
    if (c == 'A' || c == 'B') identities.push_back({State::answering, static_cast<ClusterId>(c)});
    if (c == 'a' || c == 'b') {
      identities.push_back({State::failing, static_cast<ClusterId>(c - 'a' + 'A')});
    }
  }
  const Vote vote = count_votes(identities, static_cast<ClusterId>(known));
  std::string text(vote.cluster == 0 ? 0 : 1, static_cast<char>(vote.cluster));
  if (vote.result != Vote::Result::agreed) text += vote.result == Vote::Result::pending ? '?' : '!';
  return text;
}

TEST(EtcdVote, DependsOnTheAnswersAndNeverOnTheirOrder) {
  struct Case {
    std::string addresses;
    char known;
    std::string expected;
  };
  const std::vector<Case> cases{
      {"AAB", 0, "A"},   {"AB", 0, "!"},     {"AB-", 0, "!"},      {"A--", 0, "A"},
      {"B??", 0, "?"},   {"AB?", 0, "?"},    {"AA?", 0, "A"},      {"--", 0, "!"},
      {"AAB", 'A', "A"}, {"AaB", 'A', "A!"}, {"aaB", 'A', "A!"},   {"aB", 'A', "A!"},
      {"aaa", 'A', "A"}, {"ABB", 'A', "B"},  {"ABB--", 'A', "A!"}, {"B", 'A', "B"},
      {"B-", 'A', "B"},  {"-", 'A', "A!"},   {"aBB", 'A', "B"},    {"AAB", 'B', "A"}};
  for (Case each : cases) {
    std::sort(each.addresses.begin(), each.addresses.end());
    do {
      EXPECT_EQ(vote_of(each.addresses, each.known), each.expected) << each.addresses;
    } while (std::next_permutation(each.addresses.begin(), each.addresses.end()));
  }
}

/// The fixture's cluster, and an unrelated one.
class EtcdTwoClusters : public Etcd {
 public:
  static void SetUpTestSuite() {
    Etcd::SetUpTestSuite();
    other.emplace();
  }
  static void TearDownTestSuite() {
    other.reset();
    Etcd::TearDownTestSuite();
  }

 protected:
  /// Whether this test has made neither a key nor a lease there.
  [[nodiscard]] bool other_is_untouched() const { return state_of_other() == other_before; }

  static std::string state_of_other() {
    const std::string fields = other->etcdctl({"get", "none", "--write-out=fields"});
    return fields + other->etcdctl({"lease", "list"});
  }

  static void repoint(FaultProxy& proxy, const support::EtcdCluster& etcd) {
    proxy.retarget(etcd.port());
    proxy.cut();
  }

  static inline std::optional<support::EtcdCluster> other;
  const std::string other_before = state_of_other();
  const Client at_other = connect_to(other->address());
};

TEST_F(EtcdTwoClusters, TheMajorityDecidesWhateverTheOrderAndHoweverSlowItIs) {
  FaultProxy one{cluster->port()};
  FaultProxy two{cluster->port()};
  one.delay(10ms);
  two.delay(10ms);
  std::vector<std::string> hosts{other->address(), one.address(), two.address()};
  for (int turn = 0; turn < 3; ++turn, std::rotate(hosts.begin(), hosts.begin() + 1, hosts.end())) {
    const Lock lock{connect_to(hosts[0] + ',' + hosts[1] + ',' + hosts[2]), "job", kLasting};
    EXPECT_FALSE(support::granted(Lock::try_acquire(rival, "job")));
  }
  EXPECT_TRUE(other_is_untouched());
}

TEST_F(EtcdTwoClusters, AClusterThatTakesOverTheAddressInUseIsNeverUsed) {
  FaultProxy taken{cluster->port()};
  FaultProxy two{cluster->port()};
  FaultProxy three{cluster->port()};
  const Client several =
      connect_to(taken.address() + ',' + two.address() + ',' + three.address(), 3s);
  Lock lock{several, "job", kLasting};

  // Even while it is the only one that answers.
  repoint(taken, *other);
  for (FaultProxy* proxy : {&two, &three}) {
    proxy->refuse();
    proxy->cut();
  }
  EXPECT_ERROR_SAYING(unavailable, "don't agree on one etcd cluster", Lock(several, "next"));

  two.restore();
  three.restore();
  EXPECT_TRUE(lock.extend(1h));
  EXPECT_GT(inspect(rival, "job").remaining, 59min);
  EXPECT_FALSE(support::granted(Lock::try_acquire(several, "job")));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_TRUE(other_is_untouched());
}

TEST_F(EtcdTwoClusters, ATieGrantsNothingButHeldLocksAreKeptAndReleased) {
  FaultProxy taken{cluster->port()};
  const std::string hosts = taken.address() + ',' + cluster->address();
  const Client running = connect_to(hosts, 1s);
  Lock lock{running, "job", kLasting};
  repoint(taken, *other);

  EXPECT_ERROR_SAYING(unavailable, "is in cluster", Lock(connect_to(hosts, 1s), "next"));
  EXPECT_EVENTUALLY(support::error_from([&] { running.ping(); }).has_value());
  EXPECT_ERROR_SAYING(unavailable, "is in cluster", Lock(running, "next"));
  EXPECT_TRUE(lock.extend(1h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_TRUE(other_is_untouched());
}

TEST_F(EtcdTwoClusters, AReplyFromTheWrongClusterOnAnIdentifiedConnectionIsIgnored) {
  const GatewayProxy balancer{[](const std::string& request) {
    return forward(contains(request, "maintenance/status") ? cluster->port() : other->port(),
                   request);
  }};
  const Lock held{rival, "job", kLasting};
  const Client several = connect_to(balancer.address() + ',' + cluster->address());
  EXPECT_EQ(inspect(several, "job").kind, LockInfo::Kind::exclusive);
  EXPECT_FALSE(support::granted(Lock::try_acquire(several, "job")));
}

TEST_F(EtcdTwoClusters, AHostNameThatMovesIsFollowedByHoldersAndWaiters) {
  const FaultProxy old_address{cluster->port()};
  const FaultProxy same_cluster{cluster->port()};
  test_hosts().set("moving.test", {old_address.address()});
  test_hosts().set("renumbered.test", {old_address.address()});
  const Client moving = connect_to("moving.test");
  Lock lost{moving, "job", kLasting};
  Lock kept{connect_to("renumbered.test"), "kept", kLasting};
  const Lock blocker{rival, "busy", kLasting};
  auto first = queue_up(moving, rival, "busy");
  auto second = queue_up(moving, rival, "busy");
  Lock{moving, "leaves a spare lease", kLasting}.release();
  Lock blocker_there{at_other, "busy", kLasting};

  test_hosts().set("moving.test", {other->address()});
  test_hosts().set("renumbered.test", {same_cluster.address()});
  EXPECT_TRUE(support::eventually([&] { return !lost.held(); }, 10s));
  EXPECT_EVENTUALLY(old_address.open_connections() == 0);
  EXPECT_TRUE(kept.extend(1h));
  EXPECT_EQ(lost.release(), ReleaseResult::lost);

  EXPECT_EVENTUALLY(inspect(at_other, "busy").waiters == 2);
  blocker_there.release();
  const auto served = [](std::future<Lock>& waiter) {
    return !waiter.valid() ||
           (waiter.wait_for(0s) == std::future_status::ready && support::granted(waiter.get()));
  };
  EXPECT_EVENTUALLY(served(first) + served(second) == 2);
  EXPECT_EQ(inspect(at_other, "busy").kind, LockInfo::Kind::free);
  const Lock there{moving, "job", kLasting};
  EXPECT_FALSE(support::granted(Lock::try_acquire(at_other, "job")));
}

TEST_F(EtcdTwoClusters, AnotherClusterAtTheOnlyAddressIsNoticedWithItsFirstReply) {
  FaultProxy proxy{cluster->port()};
  const Client single = connect_to(proxy.address());
  const Lock lock{single, "job", kLasting};
  repoint(proxy, *other);
  const Lock next{single, "next", kLasting};
  EXPECT_FALSE(support::granted(Lock::try_acquire(at_other, "next")));
  EXPECT_EVENTUALLY(!lock.held());
}

TEST_F(Etcd, PassesOverNamesAndAddressesThatLeadNowhere) {
  const support::Port down;
  test_hosts().set("several.test", {down.address(), cluster->address()});
  test_hosts().hang("hanging.test");
  Lock lock{connect_to("unknown.test,hanging.test,several.test", 2s), "job", kLasting};
  test_hosts().set("hanging.test", {});
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  test_hosts().set("down.test", {down.address()});
  EXPECT_ERROR_SAYING(unavailable, "Connection refused", connect_to("down.test", 500ms).ping());
  EXPECT_ERROR_SAYING(unavailable, "cannot resolve", connect_to("unknown.test", 500ms).ping());
}

}  // namespace
}  // namespace etcd_test
