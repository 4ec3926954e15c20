// A password that a slip has put into another part of a URL is in no message. Nothing connects.

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/redlock.hpp>

#include "any_store.hpp"
#include "support/outcomes.hpp"

namespace secrets_test {
namespace {

void expect_refused_without_it(const std::string& cause, const std::function<void()>& call) {
  EXPECT_TRUE(support::fails_with(latchkey::Errc::invalid_argument, cause, call));
  if (const auto error = support::error_from(call)) {
    EXPECT_THAT(error->what(), testing::Not(testing::HasSubstr("hunter")));
  }
}

TEST(MisplacedPassword, IsRefusedAndNotRepeated) {
  const std::vector<std::pair<std::string, std::string>> table{
      {"hunter://db", "scheme"},
      {"etcdhunter://db", "scheme"},
      {"zkhunter://db", "scheme"},
      {"redis://hunter" + std::string(58, 'f'), "token"},
      {"eyj0.hunter" + std::string(99, 'x') + ".sig", "token"},
      {"db:6379,user=app,hunter", "follows the login"},
      {"db:6379,hunter=", "parameter number 1"},
      {"db:6379,hunter==,ssl=true", "parameter number 1"},
      {"redis://db?hunter=", "parameter number 1"},
      {"redis://db?pasword=x&hunter=%", "parameter number 2"},
      {"redis://db?password=x&hunter_ssl=1", "parameter number 2"},
      {"redis://db?password=hunter;ssl=true", "separate them with &"},
      {"redis://db?restart_grace=hunter", "restart_grace"},
      {"redis://db?allow_eviction=hunter", "allow_eviction"},
      {"redis://db?addr=app:hunter", "port"},
      {"unix:///run/redis.sock&password=hunter", "socket's path"},
      {"unix:///run/redis.sock;password:hunter", "socket's path"},
      {"unix:///:hunter@/run/redis.sock", "socket's path"},
      {"/run/redis.sock,password=hunter", "socket's path"},
      {"/hunter+w==", "socket's path"},
      {"redis+sentinel://db/main hunter", "service"},
      {"redis+sentinel://db/main/hunter", "database"},
      {"redis+sentinel://db/:hunter%40main", "service"},
      {"db,serviceName=main;password=hunter", "service"},
      {"rediss://db?ssl_keyfile=hunter&ssl_certfile=hunter", "ssl_certfile"},
      {"etcds://db?ssl_ca_certs=hunter", "ssl_ca_certs"},
      {"zks://db?ssl_ca_certs=hunter", "ssl_ca_certs"},
      {"etcds://db?ssl_server_name=db;password=hunter", "ssl_server_name"},
      {"etcd://db/hunter", "path"},
      {"etcd://hunter@db", "user or a password"},
      {"etcd://db?password=hunter", "unknown"},
      {"etcd://db?fence_base=hunter", "fence_base"},
      {"zk://db/app&password=hunter", "chroot"},
      {"zk://db/app;auth=digest:app:hunter", "chroot"},
      {"zk://db?session_timeout=hunter", "session_timeout"}};
  for (const auto& row : table) {
    SCOPED_TRACE(row.first);
    expect_refused_without_it(row.second, [&] { net_test::client_for(row.first); });
    expect_refused_without_it("", [&] {
      return latchkey::redlock::connect({"a", row.first, "b"});
    });
  }
}

}  // namespace
}  // namespace secrets_test
