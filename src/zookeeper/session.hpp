#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "net/dialer.hpp"
#include "net/resolver.hpp"
#include "zookeeper/config.hpp"
#include "zookeeper/connection.hpp"
#include "zookeeper/session_bound.hpp"

namespace latchkey::detail::zookeeper {

/// A client's one session: begins it, keeps it alive, and resumes it on the next server when a
/// connection fails. Once it has expired, the next request begins another.
///
/// It tries the addresses in turn, and not all at once as Survey does: a session is on one server
/// at a time, and connecting to another would move it there.
///
///   State       Event                                         Next
///   closed      a request, or a heartbeat while it has nodes  resolving
///   resolving   there is an address                           connecting
///   connecting  the server grants or resumes the session      ready
///   connecting  the same, but the URL has several servers     checking
///   checking    the server is a member of an ensemble         ready
///   any         a failure                                     closed
class Session final : private Connection::Owner {
 public:
  class Owner {
   public:
    /// Whether the session may have ephemeral nodes.
    [[nodiscard]] virtual bool has_nodes() const = 0;
    /// `bound()` may have moved.
    virtual void on_heartbeat() = 0;
    virtual void on_watch(const std::string& path) = 0;
    /// All watches are gone.
    virtual void on_disconnected() = 0;
    /// All nodes are gone. No request that was made before this is sent after it.
    virtual void on_expired() = 0;

   protected:
    ~Owner() = default;
  };

  Session(Loop& loop, Owner& owner, const Config& config, const ClientOptions& options);

  /// Requests run in the order of these calls. `done` is called later, from the loop.
  void send(Request request, Done<Reply> done);
  /// Sends them together, and gives all replies or the first fault.
  void send_all(std::vector<Request> requests, Done<std::vector<Reply>> done);

  [[nodiscard]] const SessionBound& bound() const { return bound_; }

 private:
  enum class State { closed, resolving, connecting, checking, ready };
  struct Queued {
    Request request;
    Done<Reply> done;
  };

  void advance_soon();
  void advance();
  void choose_address();
  void connect(const Address& address);
  void add_login(const Credentials& credentials);
  std::optional<Fault> on_connected(const Reply& reply, Time sent);
  [[nodiscard]] bool has_several_servers() const;
  void on_members(const Result<Reply>& result);
  void become_ready();
  void on_slow_preparation();
  void beat();
  void on_beat(const Result<Reply>& result);

  std::optional<Fault> on_reply(Op op, const Reply& reply, Time sent) override;
  void on_watch(const std::string& path) override { owner_.on_watch(path); }
  void on_closed(const Fault& fault) override;
  [[nodiscard]] SilenceLimit silence_limit() const override;

  Loop& loop_;
  Owner& owner_;
  const Config& config_;
  const Duration timeout_;
  const std::shared_ptr<TlsSource> tls_;
  const std::shared_ptr<CredentialsSource> credentials_source_;
  std::vector<Credentials> logins_;  // The newest is last.
  Resolver resolver_{loop_, config_.endpoints, [this] { choose_address(); }};
  Dialer dialer_;
  Connection connection_{loop_, *this};

  State state_ = State::closed;
  std::deque<Queued> queued_;
  bool advance_due_ = false;
  std::optional<Address> address_;  // The one in use, or the last that was tried.
  std::size_t address_count_ = 1;
  // Clients start at different servers, among those whose addresses are known first.
  const std::size_t first_address_ = std::hash<std::string>{}(random_uuid());
  std::size_t failures_ = 0;  // Attempts to connect that have failed in a row.
  std::size_t moves_ = 0;     // Connections that have ended since a write was answered quickly.
  Timer preparation_{loop_, [this] { on_slow_preparation(); }};

  std::int64_t id_ = 0;  // 0: there is none.
  std::string password_;
  bool in_ensemble_ = false;  // The session is known to be an ensemble's.
  SessionBound bound_;
  Backoff backoff_;
  Timer heartbeat_{loop_, [this] { beat(); }};
};

}  // namespace latchkey::detail::zookeeper
