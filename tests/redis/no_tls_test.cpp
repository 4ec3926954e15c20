#include <latchkey/client.hpp>

#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

TEST(BuildWithoutTls, SaysUnsupportedAndStillSpeaksPlainRedis) {
  const support::RedisServer server;
  latchkey::Client{server.url()}.ping();
  for (const std::string& url :
       {"rediss://" + server.address(), "rediss+sentinel://" + server.address() + "/locks"}) {
    EXPECT_ERROR_SAYING(unsupported, "LATCHKEY_WITH_TLS", latchkey::Client{url});
  }
}
