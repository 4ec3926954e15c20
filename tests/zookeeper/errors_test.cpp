// Each of `KeeperException.Code`, at the login and afterwards.
#include <atomic>

#include "support/fake_server.hpp"
#include "zookeeper/fixture.hpp"

namespace zookeeper_test {
namespace {

enum class Effect { passes, reconnects, denied, refused };

struct ServerError {
  std::int32_t code;
  const char* name;
  Effect effect;
  bool may_have_run = false;
};

const std::vector<ServerError> kServerErrors{{-1, "SystemError", Effect::reconnects, true},
                                             {-2, "RuntimeInconsistency", Effect::reconnects, true},
                                             {-3, "DataInconsistency", Effect::reconnects, true},
                                             {-4, "ConnectionLoss", Effect::reconnects, true},
                                             {-5, "MarshallingError", Effect::refused, true},
                                             {-6, "Unimplemented", Effect::refused},
                                             {-7, "OperationTimeout", Effect::reconnects, true},
                                             {-8, "BadArguments", Effect::refused},
                                             {-12, "UnknownSession", Effect::reconnects},
                                             {-13, "NewConfigNoQuorum", Effect::passes},
                                             {-14, "ReconfigInProgress", Effect::passes},
                                             {-100, "APIError", Effect::refused, true},
                                             {-101, "NoNode", Effect::passes},
                                             {-102, "NoAuth", Effect::denied},
                                             {-103, "BadVersion", Effect::passes},
                                             {-108, "NoChildrenForEphemerals", Effect::refused},
                                             {-110, "NodeExists", Effect::passes},
                                             {-111, "NotEmpty", Effect::refused},
                                             {-112, "SessionExpired", Effect::reconnects},
                                             {-113, "InvalidCallback", Effect::refused},
                                             {-114, "InvalidACL", Effect::denied},
                                             {-115, "AuthFailed", Effect::denied},
                                             {-118, "SessionMoved", Effect::reconnects, true},
                                             {-119, "NotReadOnly", Effect::reconnects},
                                             {-120, "EphemeralOnLocalSession", Effect::refused},
                                             {-121, "NoWatcher", Effect::refused},
                                             {-122, "RequestTimeout", Effect::reconnects, true},
                                             {-123, "ReconfigDisabled", Effect::refused},
                                             {-124, "SessionClosedRequireAuth", Effect::denied},
                                             {-125, "QuotaExceeded", Effect::refused},
                                             {-127, "ThrottledOp", Effect::passes},
                                             {-999, "an unknown error", Effect::refused, true},
                                             {7, "an unknown error", Effect::refused, true}};

/// One message with its length, or nothing once the peer has closed.
std::string next_frame(const support::Fd& peer, std::string& input) {
  for (;;) {
    std::string_view rest = input;
    if (std::get<0>(zk::take_message(rest))) {
      std::string frame = input.substr(0, input.size() - rest.size());
      input.erase(0, frame.size());
      return frame;
    }
    const std::string part = support::receive_some(peer);
    if (part.empty()) return {};
    input += part;
  }
}

/// Stands before a real server, and answers one request with an error.
class ErrorProxy {
 public:
  ErrorProxy(int port, std::string text)
      : text_{std::move(text)}, server_{[this, port](const support::Fd& peer) {
          serve(peer, support::connect_tcp(port));
        }} {}

  /// For the next request that contains the text.
  void arm(const ServerError& error) { next_ = &error; }
  bool fired() const { return next_ == nullptr; }
  const support::FakeServer* operator->() const { return &server_; }

 private:
  void serve(const support::Fd& peer, const support::Fd& real) {
    std::string requests;
    std::string replies;
    bool login_failed = false;
    for (std::string request; !(request = next_frame(peer, requests)).empty();) {
      if (login_failed) continue;  // A server runs nothing that follows a login it has refused.
      const bool matches = request.find(text_) != std::string::npos;
      const ServerError* error = matches ? next_.exchange(nullptr) : nullptr;
      std::string reply;
      if (error == nullptr || error->may_have_run) {
        support::send_all(real, request);
        reply = next_frame(real, replies);
      }
      if (error != nullptr) {
        login_failed = request.substr(4, 4) == "\xff\xff\xff\xfc";  // The xid of every login.
        reply = std::string{"\0\0\0\20", 4} + request.substr(4, 4) + std::string(8, '\0');
        for (const unsigned shift : {24U, 16U, 8U, 0U}) {
          reply += static_cast<char>(static_cast<std::uint32_t>(error->code) >> shift);
        }
      }
      if (reply.empty() || !support::send_all(peer, reply)) return;
    }
  }

  const std::string text_;
  std::atomic<const ServerError*> next_ = nullptr;
  support::FakeServer server_;
};

class Errors : public ZooKeeper {
 protected:
  // The lock's path exists, so that the first create succeeds.
  Errors() {
    BareSession bare{server().port()};
    for (const std::string& path : {chroot, chroot + "/job"}) {
      EXPECT_TRUE(bare.call(zk::requests::create(path, {}, zk::NodeKind::persistent)).ok());
    }
  }

  void expect_effect(const ServerError& error, const std::string& text, Effect effect) {
    SCOPED_TRACE(error.name);
    ErrorProxy faulty{server().port(), text};
    faulty.arm(error);
    const Client own = client_at(url("app:hunter2@" + faulty->address()));
    const auto thrown = support::error_from([&] { const Lock lock{own, "job", {.ttl = kLong}}; });
    EXPECT_TRUE(faulty.fired());
    if (effect == Effect::denied || effect == Effect::refused) {
      ASSERT_TRUE(thrown);
      EXPECT_EQ(thrown->code(),
                effect == Effect::denied ? latchkey::Errc::denied : latchkey::Errc::refused);
      EXPECT_THAT(thrown->what(), HasSubstr(error.name + (" (" + std::to_string(error.code))));
      EXPECT_THAT(thrown->what(), testing::Not(HasSubstr("hunter2")));
    } else {
      EXPECT_FALSE(thrown) << thrown->what();
      EXPECT_EQ(faulty->accepted(), effect == Effect::reconnects ? 2U : 1U);
    }
    EXPECT_EVENTUALLY(nodes().empty());
    EXPECT_NO_THROW(own.ping());
  }
};

TEST_F(Errors, EachHasItsNameAndPassesOrIsFinalAndLeavesNoNode) {
  for (const ServerError& error : kServerErrors) {
    EXPECT_THAT(zk::fault_of(zk::Status{error.code}, "/").cause, HasSubstr(error.name));
    expect_effect(error, "__WRIT__", error.effect);
  }
}

TEST_F(Errors, ALoginThatFailsIsNeverSkipped) {
  for (const ServerError& error : kServerErrors) {
    expect_effect(error, "hunter2",
                  error.effect == Effect::passes ? Effect::reconnects : error.effect);
  }
}

TEST_F(Errors, NoneCountsAsARenewalAndOnlyNoNodeAsALoss) {
  ErrorProxy faulty{server().port(), "600000"};
  const Client own = client_at(url(faulty->address()));
  for (const ServerError& error : kServerErrors) {
    SCOPED_TRACE(error.name);
    Lock lock{own, "job", {.ttl = kLong}};
    faulty.arm(error);
    bool extended = false;
    const bool failed = support::error_from([&] { extended = lock.extend(10min); }).has_value();
    EXPECT_EQ(failed, error.effect == Effect::denied || error.effect == Effect::refused);
    EXPECT_EQ(lock.remaining() > kLong, extended);
    EXPECT_EQ(lock.held(), zk::Status{error.code} != zk::Status::no_node);
  }
}

}  // namespace
}  // namespace zookeeper_test
