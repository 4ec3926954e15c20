#include <filesystem>

#include "common.hpp"
#include "support/fake_server.hpp"
#include "support/fault_proxy.hpp"
#include "support/hosts.hpp"
#include "support/redis_cluster.hpp"
#include "support/sentinel_set.hpp"

namespace redis_test {
namespace {

class Tls : public testing::Test {
 protected:
  static Client client_of(const RedisServer& server, const latchkey::TlsOptions& tls,
                          const std::string& parameters = {}) {
    return Client{"rediss://" + server.address() + parameters, patient({.tls = tls})};
  }

  support::Certificates authority;
  const std::string& ca = authority.ca();
};

TEST_F(Tls, VerifiesByAddressOrByName) {
  const RedisServer server{{.password = "secret", .tls = &authority}};
  expect_hand_over(Client{server.url(), patient()});
  expect_hand_over(Client{"rediss://:secret@localhost:" + std::to_string(server.port()),
                          patient({.tls = {.ca_file = ca}})});
}

TEST_F(Tls, CarriesRequestsAndRepliesOfManyRecords) {
  const RedisServer server{{.tls = &authority}};
  const Client client{server.url(), patient()};
  const std::string name(65536, 'n');
  const std::string owner(65536, 'o');
  const Lock lock{client, name, {.owner = owner}};
  EXPECT_TRUE(latchkey::inspect(client, name).holders.at(0).owner == owner);
}

TEST_F(Tls, AnUnknownAuthorityIsDeniedUnlessVerificationIsOff) {
  const RedisServer server{{.tls = &authority}};
  const support::Certificates other;
  EXPECT_TRUE(fails(Errc::denied, "certificate", locking(client_of(server, {}))));
  EXPECT_TRUE(
      fails(Errc::denied, "ssl_ca_certs", locking(client_of(server, {.ca_file = other.ca()}))));
  EXPECT_EQ(server.calls("set"), 0);
  EXPECT_FALSE(is_busy(client_of(server, {.verify = false}), "job"));
  EXPECT_FALSE(is_busy(client_of(server, {}, "?ssl_cert_reqs=none"), "job"));
}

TEST_F(Tls, ACertificateForAnotherNameIsDenied) {
  const auto [certificate, key] = authority.issue("DNS:redis.invalid");
  const RedisServer server{
      {.args = {"--tls-cert-file", certificate, "--tls-key-file", key}, .tls = &authority}};
  const auto named = [&](const std::string& name) {
    return locking(client_of(server, {.ca_file = ca, .server_name = name}));
  };
  EXPECT_TRUE(fails(Errc::denied, "mismatch", named("")));
  EXPECT_TRUE(fails(Errc::denied, "mismatch", named("other.invalid")));
  const Client by_name{"rediss://localhost:" + std::to_string(server.port()),
                       patient({.tls = {.ca_file = ca}})};
  EXPECT_TRUE(fails(Errc::denied, "mismatch", locking(by_name)));
  EXPECT_NO_THROW(named("redis.invalid")());
}

TEST_F(Tls, SendsNamesButNotAddressesAsSni) {
  const auto first_bytes = [&](const std::string& host, const std::string& server_name) {
    std::promise<std::string> hello;
    const support::FakeServer server{[&](const support::Fd& client) {
      hello.set_value(support::receive_some(client));
      support::send_all(client, "-ERR this is no TLS server\r\n");
      support::receive_some(client);
    }};
    const Client client{"rediss://" + host + ':' + std::to_string(server.port()),
                        patient({.tls = {.ca_file = ca, .server_name = server_name}})};
    EXPECT_TRUE(fails(Errc::unavailable, "is this port for TLS?", [&] { client.ping(); }));
    return hello.get_future().get();
  };
  EXPECT_THAT(first_bytes("localhost", ""), testing::HasSubstr("localhost"));
  EXPECT_THAT(first_bytes("127.0.0.1", "redis.invalid"), testing::HasSubstr("redis.invalid"));
  EXPECT_THAT(first_bytes("127.0.0.1", ""), testing::Not(testing::HasSubstr("127.0.0.1")));
}

TEST_F(Tls, ClientCertificatesComeFromOptionsOrTheUrl) {
  const RedisServer server{{.args = {"--tls-auth-clients", "yes"}, .tls = &authority}};
  const auto& [certificate, key] = authority.client();
  expect_hand_over(client_of(server, {.ca_file = ca, .cert_file = certificate, .key_file = key}));
  EXPECT_FALSE(is_busy(
      client_of(server, {},
                "?ssl_ca_certs=" + ca + "&ssl_certfile=" + certificate + "&ssl_keyfile=" + key),
      "job"));

  const support::TempDir dir;
  support::write_file(dir.file("both"), support::read_file(certificate) + support::read_file(key));
  EXPECT_FALSE(is_busy(client_of(server, {.ca_file = ca, .cert_file = dir.file("both")}), "job"));
}

TEST_F(Tls, AMissingOrUntrustedClientCertificateIsDenied) {
  const RedisServer server{{.args = {"--tls-auth-clients", "yes"}, .tls = &authority}};
  const support::Certificates other;
  const auto& [certificate, key] = other.client();
  EXPECT_TRUE(
      fails(Errc::denied, "client certificate", locking(client_of(server, {.ca_file = ca}))));
  EXPECT_TRUE(fails(
      Errc::denied, "client certificate",
      locking(client_of(server, {.ca_file = ca, .cert_file = certificate, .key_file = key}))));
}

TEST_F(Tls, UnusableFilesAreNamedBeforeAnyConnection) {
  const support::Port port;
  const auto with = [&](const latchkey::TlsOptions& tls) {
    return [&port, tls] { const Client client{"rediss://" + port.address(), {.tls = tls}}; };
  };
  const std::string& certificate = authority.client().certificate;
  EXPECT_TRUE(fails(Errc::invalid_argument, "No such file", with({.ca_file = ca + ".missing"})));
  EXPECT_TRUE(fails(Errc::invalid_argument, "TLS key", with({.cert_file = certificate})));
  EXPECT_TRUE(fails(Errc::invalid_argument, "mismatch",
                    with({.cert_file = certificate, .key_file = authority.server().key})));
}

TEST_F(Tls, TheWrongKindOfPortIsNamedAsACause) {
  const RedisServer secure{{.tls = &authority}};
  const RedisServer plain;
  auto to_secure = std::async(std::launch::async, [&] {
    return fails(Errc::unavailable, "TLS", [&] {
      Client{"redis://" + secure.address(), {.timeout = 1s}}.ping();
    });
  });
  const Client to_plain{"rediss://" + plain.address(), {.timeout = 1s, .tls = {.ca_file = ca}}};
  EXPECT_TRUE(fails(Errc::unavailable, "TLS", [&] { to_plain.ping(); }));
  EXPECT_TRUE(to_secure.get());
}

TEST_F(Tls, AHolderLivesThroughACutConnection) {
  const RedisServer server{{.tls = &authority}};
  Lock lock{Client{server.url(), patient()}, "job", kLong};
  EXPECT_EQ(server.call({"CLIENT", "KILL", "TYPE", "normal"}), 1);
  EXPECT_TRUE(lock.extend(2h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
}

TEST_F(Tls, NewConnectionsUseReplacedFilesAndOutlastMissingOnes) {
  const support::TempDir dir;
  const auto install = [&dir](const support::Certificates& from) {
    support::write_file(dir.file("ca"), support::read_file(from.ca()));
    support::write_file(dir.file("own"), support::read_file(from.client().certificate) +
                                             support::read_file(from.client().key));
  };
  const support::Certificates successor;
  const RedisServer before{{.args = {"--tls-auth-clients", "yes"}, .tls = &authority}};
  const RedisServer after{{.args = {"--tls-auth-clients", "yes"}, .tls = &successor}};
  support::FaultProxy link{before.port()};
  install(authority);
  const Client client{"rediss://" + link.address(),
                      patient({.tls = {.ca_file = dir.file("ca"), .cert_file = dir.file("own")}})};
  client.ping();

  install(successor);
  link.retarget(after.port());
  link.cut();
  EXPECT_FALSE(is_busy(client, "job"));
  std::filesystem::remove(dir.file("own"));
  link.cut();
  EXPECT_FALSE(is_busy(client, "job"));
  EXPECT_EQ(before.calls("set"), 0);
}

TEST_F(Tls, AClusterThatAnnouncesAddressesMayBeCertifiedForTheUrlsName) {
  const support::Hosts hosts;
  const auto [certificate, key] = authority.issue("DNS:db.test");
  support::RedisCluster cluster{
      {.primaries = 2,
       .redis = {.args = {"--tls-cert-file", certificate, "--tls-key-file", key},
                 .tls = &authority}}};
  const std::string seed = cluster.node(0).address();
  hosts.set("db.test", {seed});
  hosts.set("other.test", {seed});
  const auto through = [&](const std::string& host, const std::string& more = {}) {
    return Client{"rediss://" + host + "?ssl_ca_certs=" + ca + more, patient()};
  };
  for (const Client& client :
       {through("db.test"), through("db.test."), through(seed, "&ssl_server_name=db.test")}) {
    expect_hand_over(client, "a");
    expect_hand_over(client, "b");
  }
  EXPECT_TRUE(fails(Errc::denied, "ssl_server_name", locking(through(seed))));
  EXPECT_TRUE(fails(Errc::denied, "mismatch", locking(through("other.test"))));
}

TEST_F(Tls, CoversSentinelsAndTheirPrimary) {
  const support::SentinelSet set{{.sentinels = 1,
                                  .replicas = 0,
                                  .redis = {.password = "secret1", .tls = &authority},
                                  .sentinel_password = "secret2"}};
  expect_hand_over(Client{set.url(), patient()});
  const Client wary{"rediss+sentinel://" + set.addresses() + "/locks", patient()};
  EXPECT_TRUE(fails(Errc::denied, "certificate", locking(wary)));
}

TEST_F(Tls, CoversEveryNodeOfACluster) {
  support::RedisCluster cluster{{.primaries = 2, .redis = {.tls = &authority}}};
  const Client client{cluster.url(), patient()};
  ASSERT_NE(&cluster.owner("a"), &cluster.owner("b"));
  expect_hand_over(client, "a");
  expect_hand_over(client, "b");
}

}  // namespace
}  // namespace redis_test
