// How other versions of etcd, and proxies, answer. A GatewayProxy plays them before a real server.

#include "fixture.hpp"
#include "gateway_proxy.hpp"

namespace etcd_test {
namespace {

TEST_F(Etcd, WorksWhenReadsOfKeysOnlyLeaveOutTheLease) {
  std::atomic<int> dropped = 0;
  const GatewayProxy proxy{[&](const std::string& request) {
    std::string response = forward(cluster->port(), request);
    if (!contains(request, "keys_only")) return response;
    for (std::size_t at = 0; (at = response.find(R"("lease")")) != std::string::npos; ++dropped) {
      response[at + 1] = '_';
    }
    return response;
  }};
  const Client through = connect_to(proxy.address());
  Lock holder{through, "job", {.ttl = 5min, .owner = "me"}};
  const LockInfo info = inspect(through, "job");
  EXPECT_EQ(info.kind, LockInfo::Kind::exclusive);
  EXPECT_GT(info.remaining, 4min);
  EXPECT_EQ(info.holders.at(0).owner, "me");

  // The key stays on its lease, so revoking that is what frees the lock.
  const std::string lease = lease_of("job");
  EXPECT_TRUE(holder.extend(1min));
  EXPECT_FALSE(support::granted(Lock::try_acquire_for(through, "job", 100ms)));
  auto waiter = queue_up(through, rival, "job");
  cluster->etcdctl({"lease", "revoke", lease});
  EXPECT_TRUE(support::granted(waiter.get()));
  EXPECT_GT(dropped, 0);

  cluster->etcdctl({"put", prefix + "data/config", "x"});
  EXPECT_EQ(inspect(through, "data").kind, LockInfo::Kind::foreign);
  EXPECT_ERROR_SAYING(refused, "has no lease", Lock(through, "data"));
}

TEST_F(Etcd, PassesOverAMemberThatRefuses) {
  const std::vector<std::string> refusals{grpc_error(14, "rpc not supported for learner"),
                                          grpc_error(9, "rpc not supported for learner"),
                                          grpc_error(14, "no leader"),
                                          http_reply("404 Not Found", "no"),
                                          http_reply("403 Forbidden", "no"),
                                          http_reply("502 Bad Gateway", "no"),
                                          "-ERR unknown command\r\n"};
  for (const std::string& refusal : refusals) {
    for (const bool gives_status : {true, false}) {
      const GatewayProxy useless{[&](const std::string& request) {
        const bool answers = gives_status && contains(request, "maintenance/status");
        return answers ? forward(cluster->port(), request) : refusal;
      }};
      const Client several = connect_to(useless.address() + ',' + cluster->address());
      EXPECT_EQ(Lock(several, "job").release(), ReleaseResult::released) << refusal;
    }
  }
}

TEST_F(Etcd, ALearnerAloneIsAnOutageThatNamesItsCause) {
  const GatewayProxy learner{
      [](const std::string&) { return grpc_error(9, "rpc not supported for learner"); }};
  EXPECT_ERROR_SAYING(unavailable, "voting members", connect_to(learner.address(), 500ms).ping());
}

TEST_F(Etcd, IdentifiesMembersThatGiveTheirStatusOnlyToRoot) {
  const support::EtcdCluster etcd{{.args = {"--bcrypt-cost=4"}}};
  etcd.etcdctl({"user", "add", "root:secret"});
  etcd.etcdctl({"auth", "enable"});
  const GatewayProxy proxy{[&](const std::string& request) {
    return contains(request, "maintenance/status") ? grpc_error(3, "user name is empty")
                                                   : forward(etcd.port(), request);
  }};
  test_hosts().set("guarded.test", {proxy.address()});
  EXPECT_TRUE(support::granted(Lock::try_acquire(connect_to("root:secret@guarded.test"), "job")));
}

TEST_F(Etcd, APortWithoutTheGatewayNamesTheFlag) {
  const std::string http2_settings{"\0\0\0\4\0\0\0\0\0", 9};
  const auto grpc_only = support::FakeServer::replying({http2_settings});
  EXPECT_ERROR_SAYING(refused, "--listen-client-http-urls", connect_to(grpc_only.address()).ping());
  EXPECT_NO_THROW(connect_to(grpc_only.address() + ',' + cluster->address()).ping());
}

TEST_F(Etcd, WorksThroughAProxyThatClosesAfterEachResponse) {
  const GatewayProxy proxy{[&](const std::string& request) {
    std::string response = forward(cluster->port(), request);
    response[std::string_view{"HTTP/1."}.size()] = '0';
    return response;
  }};
  test_hosts().set("closing.test", {proxy.address()});
  EXPECT_EQ(Lock(connect_to("closing.test"), "job").release(), ReleaseResult::released);
}

TEST_F(Etcd, OneNumericAddressCostsNoExtraRequest) {
  std::atomic<int> writes = 0;
  std::atomic<int> keep_alives = 0;  // A slow machine uses up a spare lease's slack.
  const GatewayProxy proxy{[&](const std::string& request) {
    writes += contains(request, "kv/txn") ? 1 : 0;
    keep_alives += contains(request, "lease/keepalive") ? 1 : 0;
    return forward(cluster->port(), request);
  }};
  const Client through = connect_to(proxy.address());
  for (int cycle = 0; cycle < 5; ++cycle) Lock{through, "job", kLasting}.release();
  EXPECT_EQ(writes, 10);
  EXPECT_EQ(static_cast<int>(proxy.requests()) - keep_alives, 11) << "one grant, and the writes";
}

}  // namespace
}  // namespace etcd_test
