// URLs, endpoints, TLS, passwords, and servers that are not etcd.

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <set>

#include "fixture.hpp"
#include "gateway_proxy.hpp"
#include "support/fake_server.hpp"
#include "support/fault_proxy.hpp"

namespace etcd_test {
namespace {

TEST(EtcdUrl, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"db:2379", "the scheme is missing"},
      {"http://db:2379", "use etcd, or etcds"},
      {"etcd://", "the host is missing"},
      {"etcd://db/0", "takes no path"},
      {"etcd://:secret@db", "no default user"},
      {"etcd://db?db=1", "fence_base"},
      {"etcds://db?db=1", "ssl_server_name"},
      {"etcd://db?fence_base=-1", "whole number"},
      {"etcd://db?fence_base=4611686018427387904", "below 2^62"},
      {"etcd://db?ssl_cert_reqs=none", "without TLS"},
      {"etcds://db?ssl_ca_certs=/no/such/file", "No such file"}};
  for (const auto& each : cases) {
    EXPECT_ERROR_SAYING(invalid_argument, each.second, connect(each.first)) << each.first;
  }
  EXPECT_ERROR_SAYING(invalid_argument, "disagree",
                      connect("etcd://db?fence_base=1", {.fence_base = 2}));
  EXPECT_ERROR(invalid_argument, connect("etcd://db", {.fence_base = -1}));
  EXPECT_ERROR(invalid_argument, connect("etcds://db", {.tls = {.server_name = "a/b"}}));
}

TEST_F(Etcd, TakesAUrlAsPeopleTypeItAndAHostName) {
  EXPECT_NO_THROW(connect(" ETCD://LocalHost:" + std::to_string(cluster->port()) + "/\n").ping());
}

TEST_F(Etcd, PassesOverEndpointsThatAreDownOrFrozen) {
  const support::Port down;
  support::FaultProxy frozen{cluster->port()};
  frozen.swallow();
  const Client several =
      connect_to(down.address() + ',' + frozen.address() + ',' + cluster->address(), 3s);
  for (int cycle = 0; cycle < 3; ++cycle)
    EXPECT_TRUE(support::granted(Lock::try_acquire(several, "job")));
  EXPECT_EQ(frozen.accepted(), 1U);

  EXPECT_ERROR_SAYING(unavailable, "Connection refused", connect_to(down.address(), 1s).ping());
}

TEST_F(Etcd, IgnoresProxiesInTheEnvironmentAndLeaksNothingAcrossExec) {
  const auto inherited_by_exec = [] {
    std::set<int> descriptors;
    for (int fd = 0; fd < 256; ++fd) {
      if (fcntl(fd, F_GETFD) == 0) descriptors.insert(fd);
    }
    return descriptors;
  };
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {});
  };
  const support::Port down;
  client.ping();
  EXPECT_TRUE(succeeds(support::fork_test([&] {
    setenv("http_proxy", ("http://" + down.address()).c_str(), 1);
    setenv("no_proxy", "", 1);
    const auto descriptors_before = inherited_by_exec();
    const auto threads_before = threads();
    client.ping();
    EXPECT_EQ(threads(), threads_before);
    EXPECT_EQ(Lock(client, "job").release(), ReleaseResult::released);
    EXPECT_EQ(inherited_by_exec(), descriptors_before);
  })));
  EXPECT_NO_THROW(client.ping());
}

TEST(EtcdTls, ChecksBothSides) {
  const support::Certificates ours;
  const support::Certificates strangers;
  const support::EtcdCluster etcd{{.args = {"--client-cert-auth"}, .tls = &ours}};
  const latchkey::TlsOptions good{ours.ca(), ours.client().certificate, ours.client().key};
  const auto with = [&](const auto& change) {
    latchkey::TlsOptions tls = good;
    change(tls);
    return connect(etcd.url(), {.timeout = kPatience, .tls = tls});
  };

  const Client by_url =
      connect(etcd.url() + "?ssl_ca_certs=" + good.ca_file + "&ssl_certfile=" + good.cert_file +
              "&ssl_keyfile=" + good.key_file);
  Lock holder{by_url, "job", kLasting};
  auto waiter = queue_up(with([](auto& tls) { tls.server_name = "localhost"; }), by_url, "job");
  holder.release();
  EXPECT_TRUE(support::granted(waiter.get()));

  EXPECT_ERROR(denied, with([&](auto& tls) { tls.ca_file = strangers.ca(); }).ping());
  EXPECT_ERROR(denied, with([](auto& tls) { tls.server_name = "other.example"; }).ping());
  EXPECT_ERROR_SAYING(denied, "client certificate",
                      with([](auto& tls) { tls.cert_file = tls.key_file = ""; }).ping());
  EXPECT_NO_THROW(with([&](auto& tls) {
                    tls.ca_file = strangers.ca();
                    tls.verify = false;
                  }).ping());
  EXPECT_ERROR_SAYING(unavailable, "etcds://",
                      connect("etcd://" + etcd.address(), {.timeout = 1s}).ping());
}

TEST(EtcdTls, TakesANameWithAFinalDotAndAServerNameInTheUrl) {
  support::Certificates ours;
  const support::KeyPair named = ours.issue("DNS:db.test,IP:127.0.0.1");
  const support::EtcdCluster etcd{
      {.args = {"--cert-file=" + named.certificate, "--key-file=" + named.key}, .tls = &ours}};
  test_hosts().set("db.test", {etcd.address()});
  test_hosts().set("alias.test", {etcd.address()});
  const std::string ca = "?ssl_ca_certs=" + ours.ca();
  EXPECT_NO_THROW(connect("etcds://db.test." + ca).ping());
  EXPECT_ERROR(denied, connect("etcds://alias.test" + ca).ping());
  EXPECT_NO_THROW(connect("etcds://alias.test" + ca + "&ssl_server_name=db.test").ping());
  EXPECT_NO_THROW(connect("etcds://alias.test,db.test." + ca + "&ssl_server_name=db.test.").ping());
}

TEST(EtcdTls, NewConnectionsUseReplacedFilesAndPassOverABadCertificate) {
  const support::Certificates ours;
  const support::Certificates strangers;
  const support::EtcdCluster etcd{{.args = {"--client-cert-auth"}, .tls = &ours}};
  const support::TempDir dir;
  const latchkey::TlsOptions files{dir.file("ca"), dir.file("cert"), dir.file("key")};
  const auto install = [&](const std::string& ca, const support::KeyPair& pair) {
    support::write_file(files.ca_file, support::read_file(ca));
    support::write_file(files.cert_file, support::read_file(pair.certificate));
    support::write_file(files.key_file, support::read_file(pair.key));
  };
  install(strangers.ca(), strangers.client());
  const Client client = connect(etcd.url(), {.timeout = kPatience, .tls = files});
  EXPECT_ERROR_SAYING(denied, "was not accepted", client.ping());
  install(ours.ca(), ours.client());
  EXPECT_NO_THROW(client.ping());

  const support::EtcdCluster untrusted{{.tls = &strangers}};
  EXPECT_NO_THROW(
      connect(untrusted.url() + ',' + etcd.address(), {.timeout = kPatience, .tls = files}).ping());
}

/// Older than every exit handler that a library registers, and so destroyed after they have run.
struct RunsAtExit {
  ~RunsAtExit() {
    if (check) std::_Exit(check() ? 0 : 1);
  }
  std::function<bool()> check;
} runs_at_exit;

TEST(EtcdTls, StillConnectsFromAStaticDestructor) {
  const support::Certificates ours;
  const support::EtcdCluster etcd{{.tls = &ours}};
  EXPECT_TRUE(support::succeeds(support::fork_test([&] {
    runs_at_exit.check = [client = connect(etcd.url() + "?ssl_ca_certs=" + ours.ca())] {
      return Lock{client, "job", kLasting}.release() == ReleaseResult::released;
    };
    std::exit(2);  // NOLINT(concurrency-mt-unsafe): the child has one thread.
  })));
}

TEST(EtcdPassword, LogsInAndAgainWhenTheTokenIsVoid) {
  const support::EtcdCluster etcd{{.args = {"--bcrypt-cost=4"}}};
  const std::string password = R"(p"w\d@1)";
  const auto as = [&](const std::string& login) {
    return connect("etcd://" + login + etcd.address(), {.prefix = "app/", .timeout = kPatience});
  };
  const Client app = as("app:p%22w%5Cd%401@");
  EXPECT_NO_THROW(app.ping()) << "a password may be rolled out before it is demanded";

  etcd.etcdctl({"user", "add", "root:root"});
  etcd.etcdctl({"user", "add", "app:" + password});
  etcd.etcdctl({"role", "add", "locks"});
  etcd.etcdctl({"role", "grant-permission", "locks", "--prefix", "readwrite", "app/"});
  etcd.etcdctl({"user", "grant-role", "app", "locks"});
  etcd.etcdctl({"auth", "enable"});

  std::atomic<int> asked = 0;
  const Client by_callback =
      connect(etcd.url(), {.prefix = "app/", .timeout = kPatience, .credentials = [&] {
                             ++asked;
                             return latchkey::Credentials{"app", password};
                           }});
  EXPECT_NO_THROW(by_callback.ping());
  Lock holder{app, "job", kLasting};
  auto waiter = queue_up(by_callback, app, "job");
  EXPECT_EQ(asked, 1);

  // Setting a password voids the user's tokens, as their expiry does.
  const support::Finished changed = support::run(
      etcd.etcdctl_command({"--user=root:root", "user", "passwd", "app", "--interactive=false"}),
      {.input = password + '\n'});
  ASSERT_EQ(changed.status, 0) << changed.err;
  EXPECT_TRUE(holder.extend(1h));
  EXPECT_EQ(holder.release(), ReleaseResult::released);
  EXPECT_TRUE(support::granted(waiter.get()));
  EXPECT_EQ(asked, 2);

  EXPECT_ERROR_SAYING(denied, "user:password@", as("").ping());
  const auto wrong = support::error_from([&] { as("app:hunter2@").ping(); });
  ASSERT_TRUE(wrong);
  EXPECT_EQ(wrong->code(), latchkey::Errc::denied);
  EXPECT_THAT(wrong->what(), testing::Not(HasSubstr("hunter2")));
  EXPECT_ERROR_SAYING(denied, "readwrite",
                      Lock(connect("etcd://app:p%22w%5Cd%401@" + etcd.address()), "elsewhere"));
}

TEST(EtcdPassword, TheCallbackIsOneObjectAndAGoodTokenOutlivesItsPassword) {
  const support::EtcdCluster etcd{{.args = {"--bcrypt-cost=4"}}};
  etcd.etcdctl({"user", "add", "root:secret"});
  etcd.etcdctl({"auth", "enable"});
  support::FaultProxy first{etcd.port()};
  support::FaultProxy second{etcd.port()};
  std::atomic<int> calls = 0;
  std::atomic<bool> running = false;
  // Only its second call gives the right password.
  const auto credentials = [&, own_count = 0]() mutable {
    EXPECT_FALSE(running.exchange(true));
    calls = ++own_count;
    std::this_thread::yield();
    running = false;
    return latchkey::Credentials{"root", own_count == 2 ? "secret" : "rotated"};
  };
  const Client client = connect("etcd://" + first.address() + ',' + second.address(),
                                {.timeout = kPatience, .credentials = credentials});
  EXPECT_ERROR_SAYING(denied, "authentication failed", client.ping());
  {
    std::vector<std::jthread> callers;
    callers.reserve(8);
    for (int n = 0; n < 8; ++n) callers.emplace_back([&] { EXPECT_NO_THROW(client.ping()); });
  }
  Lock lock{client, "job", kLasting};

  first.refuse();
  first.cut();
  second.cut();
  EXPECT_TRUE(lock.extend(1h));
  EXPECT_EQ(lock.release(), ReleaseResult::released);
  EXPECT_EQ(calls, 2);
}

// etcd holds a request until its log has reached the index that the request's token names.
TEST(EtcdPassword, LogsInAgainWhenAYoungerClusterTakesTheAddress) {
  const support::EtcdCluster older{{.args = {"--bcrypt-cost=4"}}};
  const support::EtcdCluster younger{{.args = {"--bcrypt-cost=4"}}};
  for (int cycle = 0; cycle < 20; ++cycle) Lock{connect(older.url()), "job"}.release();
  for (const support::EtcdCluster* etcd : {&older, &younger}) {
    etcd->etcdctl({"user", "add", "root:secret"});
    etcd->etcdctl({"auth", "enable"});
  }
  support::FaultProxy proxy{older.port()};
  const Client client = connect("etcd://root:secret@" + proxy.address(), {.timeout = 500ms});
  const auto works = [&] { return !support::error_from([&] { client.ping(); }); };
  ASSERT_EVENTUALLY(works());
  proxy.retarget(younger.port());
  proxy.cut();
  EXPECT_EVENTUALLY(works());
}

/// Grants leases, and answers everything else with `reply`.
support::FakeServer fake_etcd(const std::string& reply) {
  return support::FakeServer{[reply](const support::Fd& peer) {
    const std::string lease = http_reply("200 OK", R"({"header":{},"ID":"7","TTL":"31"})");
    for (std::string request; !(request = support::receive_some(peer)).empty();) {
      const bool grant = request.find("lease/grant") != std::string::npos;
      if (!support::send_all(peer, grant ? lease : reply)) return;
    }
  }};
}

TEST(EtcdFakeServer, NoBadReplyGrantsALock) {
  const std::vector<std::string> bodies{
      "",
      "<html>",
      "[]",
      R"({"succeeded":true})",
      R"({"header":{},"succeeded":true})",
      R"({"header":{"revision":"5"}})",
      R"({"header":{"revision":"5"},"succeeded":"yes"})",
      R"({"header":{"revision":"-5"},"succeeded":true})",
      R"({"header":{"revision":"9223372036854775807"},"succeeded":true})",
      R"({"header":{"revision":"5"},"responses":[{"response_range":{"kvs":[{"key":"*"}]}}]})",
      R"({"header":{"revision":"5"},"succeeded":true)",
      std::string(100'000, '[')};
  std::vector<std::future<void>> trials;
  trials.reserve(bodies.size());
  for (const std::string& body : bodies) {
    trials.push_back(std::async(std::launch::async, [&body] {
      const auto server = fake_etcd(http_reply("200 OK", body));
      EXPECT_ERROR_SAYING(unavailable, "is this an etcd server?",
                          Lock(connect("etcd://" + server.address(), {.timeout = 1s}), "job"))
          << body.substr(0, 80);
    }));
  }
}

TEST(EtcdFakeServer, ErrorsKeepTheirCauseAndArePrintable) {
  const auto ping = [](const std::string& reply, std::chrono::milliseconds timeout = kPatience) {
    const auto server = fake_etcd(reply);
    connect("etcd://" + server.address(), {.timeout = timeout}).ping();
  };
  EXPECT_ERROR_SAYING(refused, "enable-grpc-gateway", ping(http_reply("404 Not Found", "no")));
  EXPECT_ERROR_SAYING(refused, R"(no\x1b[2J)",
                      ping(http_reply("400 Bad", R"({"code":3,"message":"no\u001b[2J"})")));
  EXPECT_ERROR_SAYING(unavailable, "not HTTP", ping("-ERR unknown command\r\n", 1s));
}

TEST(EtcdFakeServer, AnEndlessReplyIsCutOff) {
  const auto server =
      support::FakeServer::endless("HTTP/1.1 200 OK\r\n\r\n", std::string(65536, ' '));
  const Client client = connect("etcd://" + server.address(), {.timeout = 2s});
  EXPECT_ERROR_SAYING(unavailable, "longer than 16 MiB", client.ping());
}

TEST(EtcdFakeServer, ATokenCannotAddHeaders) {
  const auto server = fake_etcd(http_reply("200 OK", R"({"header":{},"token":"a\r\nX: y"})"));
  EXPECT_ERROR_SAYING(unavailable, "is this an etcd server?",
                      connect("etcd://u:p@" + server.address(), {.timeout = 1s}).ping());
}

}  // namespace
}  // namespace etcd_test
