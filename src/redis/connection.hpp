#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <latchkey/detail/backend.hpp>

#include "net/stream.hpp"
#include "redis/command.hpp"
#include "redis/reply.hpp"

namespace latchkey::detail::redis {

/// How to log in, and what to ask on the way. It outlives its connections.
struct Login {
  Duration timeout{};
  std::shared_ptr<const TlsContext> tls = {};
  std::optional<Credentials> credentials = {};
  std::function<Credentials()> fetch_credentials = {};
  int database = 0;
  bool to_sentinel = false;
  bool primary_only = false;
  bool ask_uptime = false;
  bool ask_eviction = false;
  std::function<std::optional<Fault>(const Result<Facts>&)> verify = {};
};

/// What the server said while the connection was set up.
struct Greeting {
  bool cluster = false;
  Time started{};               ///< If asked: it has been up since then, or longer.
  std::string eviction_policy;  ///< If asked, and if it can drop locks.
};

/// One pipelined connection, made when first needed and again after any failure.
///
/// Replies are matched to requests by order alone, so a request is never abandoned: its handler
/// stays in line for its reply. When the server goes quiet, the whole connection is dropped.
class Connection final : private Stream::Owner {
 public:
  /// An error reply is a Reply here.
  using Handler = std::function<void(const Result<Reply>&)>;

  struct Hooks {
    /// Before any request that waited for it is sent.
    std::function<void()> on_ready = {};
    /// Before any request is told of it.
    std::function<void(bool was_ready)> on_lost = {};
    /// A message on a subscribed channel.
    std::function<void(std::string_view)> on_message = {};
  };

  Connection(Loop& loop, Endpoint endpoint, const Login& login, Hooks hooks);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() = default;

  /// The connection is dropped if this request waits for `patience` and no reply at all comes.
  void send(const Command& command, Duration patience, Handler handler);

  /// Fails every request with `fault`.
  void drop(const Fault& fault);

  [[nodiscard]] bool ready() const { return state_ == State::ready; }
  [[nodiscard]] const Greeting& greeting() const { return greeting_; }
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }

 private:
  enum class State { closed, looking_up, greeting, ready };

  struct Request {
    Handler handler;
    Time since;
    Duration patience;
  };

  void connect();
  void look_up();
  void greet(std::vector<Address> addresses, const std::optional<Credentials>& credentials);
  void greet_step(const Command& command, std::function<std::optional<Fault>(Reply)> check);
  std::optional<Fault> read_hello(Reply reply);
  std::optional<Fault> read_uptime(Reply reply);
  std::optional<Fault> read_eviction(Reply reply);
  void become_ready();

  void flush_soon();
  void flush();
  void on_bytes(std::string_view bytes) override;
  void on_reply(Reply reply);
  void on_failure(Fault fault) override;
  void check_progress();

  Loop& loop_;
  Endpoint endpoint_;
  const Login& login_;
  Hooks hooks_;
  State state_ = State::closed;
  Stream stream_{loop_, *this};
  std::shared_ptr<ReplyReader> reader_;
  Greeting greeting_;

  std::deque<Request> sent_;
  std::deque<Request> held_;  // Until the connection is ready.
  std::string held_bytes_;
  ReadInterest read_interest_{loop_};
  Time last_progress_{};
  Timer progress_timer_{loop_, [this] { check_progress(); }};

  Time next_connect_{};
  Timer connect_timer_{loop_, [this] { connect(); }};
  bool lookup_running_ = false;

  bool will_flush_ = false;
  std::size_t unwritten_ = 0;  // Requests queued since the last flush.
  Duration round_trip_{};
};

}  // namespace latchkey::detail::redis
