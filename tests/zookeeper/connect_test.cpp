// URLs, logins, TLS, and servers that are down or are not ZooKeeper.
#include <atomic>

#include "support/fake_server.hpp"
#include "support/hosts.hpp"
#include "zookeeper/config.hpp"
#include "zookeeper/fixture.hpp"

namespace zookeeper_test {
namespace {

using namespace std::string_literals;
using Connect = ZooKeeper;

TEST(ZooKeeperUrl, TakesWhatPeopleType) {
  const auto config = zk::Config::parse(" ZK://u:p%40@A, b:2182/app//locks/\n", {});
  EXPECT_EQ(config.address(), "ZooKeeper a:2181,b:2182/app/locks");
  EXPECT_EQ(config.credentials.value().password, "p@");
  EXPECT_EQ(config.session_timeout, 30s);
  EXPECT_EQ(zk::Config::parse("zk://a/b%2Cc%20d ", {}).chroot, "/b,c d");
  for (const char* text : {"60s", "60000ms", "1m", "1 MIN"}) {
    EXPECT_EQ(zk::Config::parse("zk://a?Session_Timeout="s + text, {}).session_timeout, 1min);
  }
}

TEST(ZooKeeperUrl, NamesWhatIsWrong) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"a:2181", "scheme is missing"},
      {"redis://a", "not for ZooKeeper"},
      {"zk://a/app/../b", "chroot"},
      {"zk://a:2181/app,b:2181/app", "after the last host"},
      {"zk://a/app,b/app", "after the last host"},
      {"zk://a/app,b", "after the last host"},
      {"zk://a/app ?session_timeout=9s", "space"},
      {"zk://a/ app", "space"},
      {"zk://:secret@a", "no default user"},
      {"zk://a?session_timeout=30", "unit"},
      {"zk://a?session_timeout=-1s", "unit"},
      {"zk://a?session_timeout=0s", "from 100ms"},
      {"zk://a?session_timeout=9223372036854775807h", "to 24h"},
      {"zk://a?fence_base=x", "fence_base"},
      {"zk://u:p@a?acl=world", "creator or open"},
      {"zk://a?acl=creator", "needs a login"},
      {"zk://a?sesion=1", "session_timeout"},
      {"zk://a?ssl_ca_certs=ca.pem", "without TLS"}};
  for (const auto& each : cases) {
    EXPECT_ERROR_SAYING(invalid_argument, each.second, client_at(each.first));
  }
  EXPECT_ERROR_SAYING(invalid_argument, "zookeeper::connect", Client{"zk://a"});
  EXPECT_ERROR_SAYING(invalid_argument, "write zk://", Client{"zookeeper://a"});
}

TEST_F(Connect, ADigestLoginOpensAProtectedChrootOnEveryConnection) {
  ASSERT_TRUE(BareSession{server().port()}.create_for_app(chroot).ok());

  EXPECT_ERROR_SAYING(denied, "ACL", Lock(client, "job"));
  const Client impostor = client_at(url("app:wrong@" + proxy.address()));
  const auto error = support::error_from([&] { const Lock lock{impostor, "job"}; });
  EXPECT_EQ(error.value().code(), latchkey::Errc::denied);
  EXPECT_THAT(error.value().what(), testing::Not(HasSubstr("wrong")));

  std::atomic<int> calls = 0;
  const auto credentials = [&calls] {
    ++calls;
    return latchkey::Credentials{"app", "secret"};
  };
  for (const Client& own :
       {client_at(url("app:secret@" + proxy.address())),
        client_at(url(proxy.address()), {.timeout = kPatience, .credentials = credentials})}) {
    EXPECT_TRUE(support::granted(Lock(own, "job" + std::to_string(proxy.accepted()))));
    proxy.cut();
    EXPECT_TRUE(support::granted(Lock(own, "new" + std::to_string(proxy.accepted()))));
  }
  EXPECT_EQ(calls, 2);
}

TEST_F(Connect, TlsChecksBothEnds) {
  const auto secure = [&](latchkey::TlsOptions tls, std::chrono::milliseconds timeout = kPatience) {
    return client_at("zks://" + server().tls_address() + chroot,
                     {.timeout = timeout, .tls = std::move(tls)});
  };
  const support::KeyPair& pair = certificates().client();
  const Lock lock{secure({certificates().ca(), pair.certificate, pair.key}), "job"};
  EXPECT_FALSE(is_free());

  EXPECT_ERROR(denied, secure({"", pair.certificate, pair.key}).ping());
  EXPECT_ERROR(denied, secure({certificates().ca(), pair.certificate, pair.key, "other"}).ping());
  EXPECT_NE(support::error_from([&] { secure({certificates().ca()}, 500ms).ping(); }),
            std::nullopt);
  EXPECT_ERROR_SAYING(unavailable, "zks://",
                      client_at(url(server().tls_address()), {.timeout = 500ms}).ping());
}

TEST_F(Connect, RefusesAStandaloneServerAmongSeveralAddresses) {
  const support::Port closed;
  const support::Hosts names;
  names.set("zookeeper.test", {proxy.address(), server().address()});
  for (const std::string& hosts :
       {proxy.address() + ',' + server().address(), closed.address() + ',' + server().address(),
        std::string{"zookeeper.test"}}) {
    const Client own = client_at(url(hosts));
    EXPECT_ERROR_SAYING(refused, "standalone", Lock(own, "job")) << hosts;
    EXPECT_ERROR_SAYING(refused, "standalone", own.ping()) << hosts;
  }
  EXPECT_THAT(nodes(), IsEmpty());
  EXPECT_NO_THROW(client_at(url(server().address() + ',' + server().address())).ping());
  EXPECT_NO_THROW(client_at(url("localhost:" + std::to_string(server().port()))).ping());
}

/// A URL with several addresses needs an ensemble.
class SeveralHosts : public testing::Test {
 protected:
  static const support::ZooKeeperEnsemble& server() {
    static const support::ZooKeeperEnsemble shared{{.nodes = 2}};
    return shared;
  }
  static std::string url(const std::string& hosts) { return "zk://" + hosts + kLongSession; }

  support::FaultProxy proxy{server().port()};
};

TEST_F(SeveralHosts, GoesPastServersThatAreDownOrForeign) {
  const support::Port closed;
  const auto web = support::FakeServer::replying({"HTTP/1.1 400 Bad Request\r\n\r\n"});
  const std::string hosts =
      closed.address() + ',' + web.address() + ",localhost:" + std::to_string(server().port());
  for (int start = 0; start < 10; ++start)
    EXPECT_TRUE(support::granted(Lock(client_at(url(hosts)), "job")));
  EXPECT_ERROR_SAYING(unavailable, "not ZooKeeper",
                      client_at(url(web.address()), {.timeout = 300ms}).ping());
}

// The number needs no lookup, so it is tried while it is the only address known.
TEST_F(SeveralHosts, GoesPastASilentServerWhileOtherNamesAreStillBeingLookedUp) {
  EXPECT_TRUE(support::granted(Lock(client_at(url(server().address())), "job")));
  proxy.swallow();
  const std::string hosts = proxy.address() + ",localhost:" + std::to_string(server().port());
  EXPECT_TRUE(support::granted(Lock(client_at(url(hosts), {.timeout = 3s}), "job")));
  EXPECT_EQ(proxy.accepted(), 1U);
}

TEST_F(SeveralHosts, SettlesOnAServerWhenAllNeedOverHalfOfTheTimeout) {
  support::FaultProxy second{server().port()};
  proxy.delay(110ms);
  second.delay(110ms);
  const Client own = client_at(url(proxy.address() + ',' + second.address()), {.timeout = 400ms});
  EXPECT_EVENTUALLY(!support::error_from([&] { own.ping(); }));
}

TEST(ZooKeeperReply, IsRefusedIfALengthOrCountLies) {
  const std::string header(16, '\0');
  const std::string list = header + "\0\0\0\1\0\0\0\2ab"s;
  EXPECT_THAT(zk::decode(zk::Op::get_children, list).value().names, testing::ElementsAre("ab"));
  for (std::size_t size = 0; size < list.size(); ++size) {
    EXPECT_FALSE(zk::decode(zk::Op::get_children, list.substr(0, size))) << size;
  }
  EXPECT_FALSE(zk::decode(zk::Op::get_children, header + "\x7f\xff\xff\xff"));
  EXPECT_FALSE(zk::decode(zk::Op::get_data, header + "\xff\xff\xff\xfe" + std::string(80, '\0')));
  EXPECT_FALSE(zk::decode(zk::Op::multi, header));

  std::string_view too_long{"\1\0\0\1", 4};
  EXPECT_TRUE(std::holds_alternative<latchkey::detail::Fault>(zk::take_message(too_long)));
}

}  // namespace
}  // namespace zookeeper_test
