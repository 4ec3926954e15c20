#include "support/fault_proxy.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "support/gtest.hpp"
#include "support/redis_server.hpp"

namespace support {
namespace {

struct SupportProxy : testing::Test {
  SupportProxy() { client.call({"PING"}); }

  /// Why nothing can be read now: EAGAIN if the connection is silent, 0 after a FIN.
  int read_error() const {
    char byte = 0;
    const auto size = ::recv(client.socket().get(), &byte, 1, MSG_DONTWAIT | MSG_PEEK);
    return size < 0 ? errno : -static_cast<int>(size);
  }

  RedisServer server;
  FaultProxy proxy{server.port()};
  RedisConnection client{proxy.port()};
};

TEST_F(SupportProxy, DelaysAPipelineInOrder) {
  constexpr std::chrono::milliseconds kEachWay{20};
  proxy.delay(kEachWay);
  const auto start = std::chrono::steady_clock::now();
  client.call({"PING"});
  EXPECT_GE(std::chrono::steady_clock::now() - start, 2 * kEachWay);
  for (int i = 1; i <= 5000; ++i) client.send({"INCR", "n"});
  for (int i = 1; i <= 5000; ++i) ASSERT_EQ(client.receive(), i);
}

TEST_F(SupportProxy, DropsARequestOnce) {
  const auto rule = proxy.on_next("incr", Fault::drop_request);
  client.call({"PING"});
  EXPECT_FALSE(rule.fired());
  client.send({"INCR", "n"});
  rule.wait();
  EXPECT_EQ(RedisConnection{proxy.port()}.call({"INCR", "n"}), 1);
  EXPECT_EQ(read_error(), EAGAIN);
}

TEST_F(SupportProxy, DropsAReply) {
  const auto rule = proxy.on_next("INCR", Fault::drop_reply);
  client.send({"INCR", "n"});
  rule.wait();
  EXPECT_EQ(RedisConnection{proxy.port()}.call({"GET", "n"}), "1");
  EXPECT_EQ(read_error(), EAGAIN);
}

TEST_F(SupportProxy, ClosesBeforeAReply) {
  proxy.on_next("INCR", Fault::close_before_reply);
  EXPECT_TRUE(client.try_call({"INCR", "n"}).is_error());
  EXPECT_EQ(read_error(), 0);
  EXPECT_EQ(server.call({"GET", "n"}), "1");
}

TEST_F(SupportProxy, DeliversAHeldRequestAfterItsClientClosed) {
  const auto rule = proxy.on_next("INCR", Fault::hold_request);
  client.send({"INCR", "n"});
  hang_up(client.socket());
  ASSERT_EVENTUALLY(rule.fired() && proxy.open_connections() == 0);
  EXPECT_TRUE(server.call({"GET", "n"}).is_nil());
  rule.release();
  EXPECT_EVENTUALLY(server.call({"GET", "n"}) == "1");
}

TEST_F(SupportProxy, HoldsAReply) {
  const auto rule = proxy.on_next("INCR", Fault::hold_reply);
  client.send({"INCR", "n"});
  rule.wait();
  EXPECT_EQ(read_error(), EAGAIN);
  rule.release();
  EXPECT_EQ(client.receive(), 1);
}

TEST_F(SupportProxy, HoldKeepsBytesAndSwallowLosesThem) {
  proxy.hold();
  client.send({"INCR", "n"});
  ASSERT_EVENTUALLY(proxy.pending_bytes() > 0);
  proxy.restore();
  EXPECT_EQ(client.receive(), 1);

  proxy.swallow();
  const auto before = proxy.request_bytes();
  client.send({"INCR", "n"});
  ASSERT_EVENTUALLY(proxy.request_bytes() > before);
  proxy.restore();
  EXPECT_EVENTUALLY(read_error() == ECONNRESET);
  EXPECT_EQ(server.call({"GET", "n"}), "1");
}

TEST_F(SupportProxy, CutsChosenConnections) {
  RedisConnection subscriber{proxy.port()};
  subscriber.call({"SUBSCRIBE", "news"});
  EXPECT_EQ(proxy.cut_containing("subscribe"), 1U);
  EXPECT_TRUE(subscriber.receive().is_error());
  EXPECT_EQ(client.call({"PING"}), "PONG");
  EXPECT_EQ(proxy.cut(Close::reset), 1U);
  EXPECT_EVENTUALLY(read_error() == ECONNRESET);
}

TEST_F(SupportProxy, RefusesAndRetargets) {
  proxy.refuse();
  EXPECT_FALSE(connect_tcp(proxy.port()));
  const RedisServer other;
  proxy.retarget(other.port());
  proxy.restore();
  RedisConnection{proxy.port()}.call({"SET", "k", "v"});
  EXPECT_EQ(other.call({"GET", "k"}), "v");
  server.kill();
  EXPECT_EVENTUALLY(read_error() == 0);
}

}  // namespace
}  // namespace support
