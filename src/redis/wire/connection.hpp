#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "net/dialer.hpp"
#include "redis/wire/batcher.hpp"
#include "redis/wire/handshake.hpp"

namespace latchkey::detail::redis {

/// One pipelined connection to one address, made when first needed and again after any failure.
///
/// Replies are matched to requests by order alone, so a request is never abandoned, and has no
/// deadline of its own. If no reply at all comes for the timeout, the connection is dropped.
///
/// | State | Event | Next |
/// |---|---|---|
/// | closed | A request, or `open` | preparing |
/// | preparing | The TLS files and the credentials are at hand | handshaking |
/// | handshaking | Every step has passed | ready |
/// | any | A fault, the timeout, or `drop` | closed |
///
/// It must live until the loop stops.
class Connection : private Stream::Owner, private Batcher::Owner {
 public:
  using Handler = Batcher::Handler;

  enum class Loss {
    broken,        ///< It was ready.
    not_opened,    ///< It never became ready.
    wrong_server,  ///< `ConnectOptions::verify_server` refused what answers at the address.
  };

  struct Hooks {
    /// Before any request that waited for it is sent.
    std::function<void()> on_ready = {};
    /// Before any request is told of it.
    std::function<void(Loss, const Fault&)> on_lost = {};
    /// A message on a subscribed channel.
    std::function<void(std::string_view)> on_message = {};
    /// If set, the connection reads the server's status, and keeps it up to date while it carries
    /// requests. This follows each reading, and says whether the incarnation has changed.
    std::function<void(bool)> on_status = {};
  };

  /// `options` must outlive it.
  Connection(Loop& loop, Address address, const ConnectOptions& options, Hooks hooks);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  /// Never calls `handler` at once.
  void send(const Command& command, Handler handler, Batching batching = {});
  /// Only if it is not ready: calls `then` when it is, or with the fault that prevents it.
  void when_ready(std::function<void(const Fault*)> then);
  /// Starts connecting for later use, unless that has failed within the last second.
  void open();
  /// Fails every request with `fault`.
  void drop(const Fault& fault);
  /// The same, and connects to `address` from now on.
  void move_to(Address address, const Fault& fault);
  /// Only if it is ready: asks for the status ahead of the next request, if the last is older than
  /// this. So that request's reply comes with a recent status.
  void refresh_status(Duration max_age);
  /// True once for each script, each time that it has connected.
  bool first_use(const Script* script) { return scripts_used_.insert(script).second; }

  [[nodiscard]] bool closed() const { return state_ == State::closed; }
  [[nodiscard]] bool ready() const { return state_ == State::ready; }
  /// Nothing is under way that would call it back, so it may be destroyed while the loop runs.
  [[nodiscard]] bool at_rest() const {
    return !dialer_.preparing() && !will_flush_ && early_flushes_ == 0 &&
           (closed() || (ready() && idle()));
  }
  /// The last attempt to connect failed.
  [[nodiscard]] bool failing() const { return failing_; }
  /// How long the oldest request without a reply has waited.
  [[nodiscard]] Duration delay() const;
  /// About the shortest of late.
  [[nodiscard]] Duration round_trip() const { return round_trip_; }
  /// How long it took to get ready.
  [[nodiscard]] Duration setup_time() const { return setup_time_; }
  /// When the last attempt to connect began.
  [[nodiscard]] Time last_attempt() const { return last_attempt_; }
  [[nodiscard]] bool awaits_status() const { return awaits_status_; }
  [[nodiscard]] const ServerInfo& server() const { return server_; }
  [[nodiscard]] const Address& address() const { return address_; }

 private:
  /// A primary that is demoted keeps its connections, and may go on accepting writes.
  static constexpr Millis longest_status_age{5000};

  enum class State { closed, preparing, handshaking, ready };

  /// Some proxies close the connection on HELLO, and are tried in each of these ways in turn. Only
  /// HELLO reveals a replica, so it is left out only for a server that has answered PING and then
  /// closed on HELLO.
  enum class Greeting { hello, ping_then_hello, hello_after_ping, ping_only };

  struct Sent {
    Handler handler;
    Time at;
    std::size_t requests = 0;
  };

  void prepare();
  void on_prepared(const Result<std::optional<Credentials>>& result);
  void begin_handshake(Greeting greeting);
  void send_steps(std::vector<HandshakeStep> steps);
  void on_steps_passed();
  void on_connect_timer();
  void set_redial(Duration after);
  void send_setup();
  void refresh_status(Duration max_age, Time now);
  bool verified();

  [[nodiscard]] bool idle() const { return sent_.empty() && batcher_.empty(); }
  void write(const Command& command, Time now, Handler handler, Batching batching = {});
  void transmit(const Command& command, Handler handler, std::size_t requests) override;
  void resend(const Command& command, Handler handler) override {
    send(command, std::move(handler));
  }
  void flush_soon();
  void flush();
  void on_bytes(std::string_view bytes) override;
  void on_reply(Reply reply);
  void on_failure(Fault fault) override;

  void expect_progress(Time now);
  [[nodiscard]] Duration progress_limit() const;
  void on_progress_timer();
  void close(Loss loss, const Fault& fault);

  Loop& loop_;
  Address address_;
  const ConnectOptions& options_;
  Hooks hooks_;
  State state_ = State::closed;
  Stream stream_{loop_, *this};
  std::shared_ptr<ReplyReader> reader_;

  // Connecting.
  Time last_attempt_{};
  Timer connect_timer_{loop_, [this] { on_connect_timer(); }};
  Dialer dialer_;
  std::optional<Credentials> credentials_;
  Greeting greeting_ = Greeting::hello;
  ServerInfo server_;
  Duration setup_time_{};
  Time status_at_{};
  bool awaits_status_ = false;
  bool failing_ = false;
  bool ever_answered_ = false;

  // Requests.
  std::vector<std::function<void(const Fault*)>> waiting_;  // For it to be ready.
  std::deque<Sent> sent_;
  std::set<const Script*> scripts_used_;
  ReadInterest read_interest_{loop_};
  Time busy_since_{};
  Time last_progress_{};
  Timer progress_timer_{loop_, [this] { on_progress_timer(); }};

  CommandWriter writer_;

  // Batching.
  Batcher batcher_{*this};
  Time last_request_{};
  std::size_t unanswered_ = 0;  // Requests, however they were merged.
  bool will_flush_ = false;
  int early_flushes_ = 0;               // Deferred, for a full batch.
  std::size_t unwritten_ = 0;           // Requests queued since the last flush.
  Duration round_trip_ = Millis{1000};  // Long, until a reply shows otherwise.
};

}  // namespace latchkey::detail::redis
