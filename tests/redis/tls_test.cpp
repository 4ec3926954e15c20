#include <cstdlib>
#include <filesystem>
#include <iostream>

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
  server.call({"CONFIG", "RESETSTAT"});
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

TEST_F(Tls, UnusableFilesGetTheirCauseAndRemedyAndNoSecretIsRepeated) {
  const support::TempDir dir;
  const auto written = [&dir](const std::string& name, const std::string& text) {
    support::write_file(dir.file(name), text);
    return dir.file(name);
  };
  const auto made = [&dir](const std::string& name, std::vector<std::string> argv) {
    argv.insert(argv.begin(), "openssl");
    argv.insert(argv.end(), {"-out", dir.file(name)});
    EXPECT_EQ(support::run(argv).status, 0) << name;
    return dir.file(name);
  };
  const std::string& own = authority.client().certificate;
  const std::string& key = authority.client().key;
  const std::string key_text = support::read_file(key);
  const std::string key_line = key_text.substr(key_text.find('\n') + 1, 64);
  const std::string der = made("der", {"x509", "-in", own, "-outform", "der"});
  const std::string p12 =
      made("p12", {"pkcs12", "-export", "-in", own, "-inkey", key, "-passout", "pass:"});
  const auto with_key = [&own](const std::string& file) {
    return latchkey::TlsOptions{.cert_file = own, .key_file = file};
  };
  const std::vector<std::pair<latchkey::TlsOptions, std::string>> table{
      {{.ca_file = dir.file("secret")}, "(ssl_ca_certs): No such file"},
      {{.cert_file = dir.file("secret")}, "(ssl_certfile): No such file"},
      {with_key(dir.file("secret")), "(ssl_keyfile): No such file"},
      {with_key(key_line), "(ssl_keyfile): No such file"},
      {{.ca_file = key_text}, "give the file's path"},
      {{.cert_file = support::read_file(own) + key_text}, "give the file's path"},
      {with_key(key_text), "give the file's path"},
      {{.ca_file = dir.path()}, "directory"},
      {{.ca_file = written("empty", "")}, "is empty"},
      {with_key(written("bare", key_line)), "not PEM"},
      {with_key(written("cut", key_text.substr(0, 100))), "is it whole"},
      {{.ca_file = der}, "openssl x509 -inform der"},
      {{.cert_file = der, .key_file = key}, "openssl x509 -inform der"},
      {with_key(made("key.der", {"pkey", "-in", key, "-outform", "der"})), "pkey -inform der"},
      {{.cert_file = p12}, "openssl pkcs12"},
      {with_key(made("pkcs8", {"pkey", "-in", key, "-aes128", "-passout", "pass:secret"})),
       "decrypt it"},
      {with_key(made("old", {"ec", "-in", key, "-aes128", "-passout", "pass:secret"})),
       "decrypt it"},
      {{.cert_file = own}, "no private key; name the key's file"},
      {{.cert_file = key, .key_file = own}, "swapped"},
      {{.ca_file = key}, "no certificate"},
      {with_key(authority.server().key), "doesn't match"},
      {with_key(made("other type", {"genpkey", "-algorithm", "ed25519"})), "doesn't match"},
      {{.cert_file = written("chain", support::read_file(ca) + support::read_file(own)),
        .key_file = key},
       "issuers after it"}};
  const support::Port port;
  for (const auto& row : table) {
    const auto construct = [&] {
      const Client client{"rediss://" + port.address(), {.tls = row.first}};
    };
    EXPECT_TRUE(fails(Errc::invalid_argument, row.second, construct));
    if (const auto error = support::error_from(construct)) {
      EXPECT_THAT(error->what(), testing::Not(testing::HasSubstr(key_line.substr(0, 16))));
    }
  }
}

TEST_F(Tls, AnIntermediateAuthorityIsTrustedWithoutItsRoot) {
  const support::Certificates intermediate{&authority};
  const support::Certificates sibling{&authority};
  const RedisServer server{{.tls = &intermediate}};
  EXPECT_FALSE(is_busy(client_of(server, {.ca_file = intermediate.ca()}), "job"));
  EXPECT_TRUE(
      fails(Errc::denied, "not accepted", locking(client_of(server, {.ca_file = sibling.ca()}))));
  EXPECT_TRUE(fails(
      Errc::denied, "mismatch",
      locking(client_of(server, {.ca_file = intermediate.ca(), .server_name = "other.invalid"}))));
}

/// Pings a server that has only `offered`, under a system whose lowest version is `lowest`.
/// OpenSSL reads its configuration once, so this needs a new process.
[[noreturn]] void report_handshake(const std::string& lowest, const std::string& offered) {
  {
    const support::Certificates authority;
    const RedisServer server{
        {.args = {"--tls-protocols", offered, "--tls-ciphers", "DEFAULT:@SECLEVEL=0"},
         .tls = &authority}};
    const support::TempDir dir;
    support::write_file(dir.file("openssl.cnf"),
                        "openssl_conf=init\n[init]\nssl_conf=ssl\n[ssl]\nsystem_default=system\n"
                        "[system]\nCipherString=DEFAULT:@SECLEVEL=0\nMinProtocol=" +
                            lowest + '\n');
    ::setenv("OPENSSL_CONF", dir.file("openssl.cnf").c_str(), 1);
    const auto error = support::error_from([&] { Client{server.url(), patient()}.ping(); });
    std::cerr << (error ? error->what() : "connected");
  }
  std::_Exit(0);
}

TEST(TlsVersions, TheSystemsMinimumIsOnlyEverRaised) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const testing::ExitedWithCode ended{0};
  EXPECT_EXIT(report_handshake("TLSv1.3", "TLSv1.2"), ended, "no TLS version that is allowed");
  EXPECT_EXIT(report_handshake("TLSv1.3", "TLSv1.3"), ended, "connected");
  EXPECT_EXIT(report_handshake("TLSv1", "TLSv1.1"), ended, "no TLS version that is allowed");
  EXPECT_EXIT(report_handshake("TLSv1", "TLSv1.2"), ended, "connected");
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
  before.call({"CONFIG", "RESETSTAT"});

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
