#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>

#include "support/socket.hpp"

namespace support {

/// What happens to the connection on which a rule's text is next sent.
enum class Fault {
  /// The request never arrives, nor does anything that follows it.
  drop_request,
  /// The request runs, but the client never hears anything again. Later requests still arrive.
  drop_reply,
  /// The request runs, and the client gets a FIN in place of the reply.
  close_before_reply,
  /// The request and all that follows wait for Rule::release(), even if the client closes.
  hold_request,
  /// The request runs; the reply and all that follows wait for Rule::release().
  hold_reply,
};

enum class Direction { requests, replies, both };

/// A TCP proxy on loopback that misbehaves on demand. Thread-safe; each change is in force when the
/// call returns. It runs one thread, which forked children do not have: they may connect to the
/// proxy, but not control it.
///
/// It knows no protocol. Text is matched without regard to case, and "the request" is whatever came
/// in the same read as the text, so a fault also hits requests that were pipelined with it.
class FaultProxy {
  struct State;
  struct RuleState;

 public:
  /// A fault that strikes once. It stays armed without this handle, which must not outlive the
  /// proxy.
  class Rule {
   public:
    /// Whether the request was caught or, for the faults on replies, the server has answered it.
    bool fired() const;
    /// Waits for fired(), or throws after kPatience.
    void wait() const;
    /// Delivers what the rule holds.
    void release() const;

   private:
    friend FaultProxy;
    Rule(State& proxy, std::shared_ptr<RuleState> rule) : proxy_{&proxy}, rule_{std::move(rule)} {}

    State* proxy_;
    std::shared_ptr<RuleState> rule_;
  };

  /// Forwards to that port of 127.0.0.1.
  explicit FaultProxy(int target_port);
  ~FaultProxy();

  int port() const;
  /// "127.0.0.1:<port>"
  std::string address() const;
  std::string url() const { return "redis://" + address(); }

  /// Arms `fault` for the next request that contains `text`, of at most 256 bytes.
  Rule on_next(std::string text, Fault fault);

  /// Delays bytes by this much in each direction, in order. A round trip grows by twice as much.
  void delay(std::chrono::microseconds each_way);
  /// Keeps traffic, on old and new connections, until restore(). What a client sent is delivered
  /// even if it has closed by then.
  void hold(Direction direction = Direction::both);
  /// Discards traffic, on old and new connections, and passes on no close, until restore().
  void swallow();
  /// Refuses new connections until restore().
  void refuse();
  /// Ends hold(), swallow() and refuse(). Connections that lost bytes to swallow() are reset.
  void restore();
  /// Sends new connections to another port.
  void retarget(int target_port);

  /// Closes every connection, and forgets what was held for it. Returns how many there were.
  std::size_t cut(Close how = Close::fin);
  /// The same for connections whose client sent `text` within its first 64 KiB.
  std::size_t cut_containing(const std::string& text, Close how = Close::fin);

  /// How many connections were ever accepted, and how many their clients still have open.
  std::size_t accepted() const;
  std::size_t open_connections() const;
  /// How many bytes clients have sent, whatever became of them.
  std::size_t request_bytes() const;
  /// How many bytes, in both directions, are being held or delayed.
  std::size_t pending_bytes() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace support
