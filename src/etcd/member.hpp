#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "etcd/http_connection.hpp"
#include "etcd/requests.hpp"

namespace latchkey::detail::etcd {

/// A kind of request. Each has its own queue and its own limit on requests under way, so a crowd of
/// callers delays no renewal. The first is served first.
enum class Traffic : std::size_t { login, renewal, release, waiter_keep_alive, call };
inline constexpr std::size_t traffic_kinds = 5;

/// One address that the URL leads to, and the pool of connections to it.
///
/// An address proves nothing about who answers there. So unless it is the only one that the URL can
/// mean, each new connection is asked for its cluster's ID before it carries a request.
class Member {
 public:
  /// What the members of one client have in common.
  struct Settings {
    std::shared_ptr<TlsSource> tls;  ///< Null for plain TCP.
    std::string server_name;         ///< For the Host header; empty: the address's host.
    bool identify_connections = true;
  };

  /// The request goes only to a server of `cluster`.
  struct Envelope {
    ClusterId cluster = 0;
    std::string_view token;  ///< Empty: none.
    Time deadline{};
  };

  /// What the address said when it was last asked who it is.
  struct Identity {
    enum class State { unknown, answering, failing } state = State::unknown;
    ClusterId cluster = 0;  ///< Kept while it fails; 0 if it has never answered.
    bool serving = false;   ///< It has a leader, and is no learner.
  };

  using ConnectionPtr = std::shared_ptr<HttpConnection>;
  using OnResponse = std::function<void(Response)>;

  Member(Loop& loop, const Settings& settings, Address address);

  [[nodiscard]] const Address& address() const { return address_; }
  [[nodiscard]] const Identity& identity() const { return identity_; }
  [[nodiscard]] bool healthy() const {
    return identity_.state == Identity::State::answering && identity_.serving;
  }
  /// The number of requests of one kind that are under way. The gateway keeps the count.
  std::size_t& in_flight(Traffic traffic) { return in_flight_[static_cast<std::size_t>(traffic)]; }

  /// Whether a request has waited for `limit`, and nothing has been heard since it was sent.
  [[nodiscard]] bool silent_for(Duration limit) const;
  /// Whether a connection that has worked before is now carrying a request, and so will come free.
  [[nodiscard]] bool has_busy_connection() const;
  /// The idle connection that was used last, or null.
  [[nodiscard]] ConnectionPtr idle_connection() const;
  /// An idle connection, or else a new one. Also a new one if another has been silent for `limit`
  /// since the idle ones last worked: a firewall may have dropped them all.
  ConnectionPtr best_connection(Duration limit);
  /// A connection that has yet to connect.
  ConnectionPtr new_connection();

  /// `done` is called later. `on_line` makes it a stream, as in `HttpConnection::send`.
  void send(const ConnectionPtr& connection, const Request& request, const Envelope& envelope,
            OnResponse done, HttpConnection::OnLine on_line = {});
  /// Brings `identity` up to date. Needs neither a login nor a quorum.
  void probe(Time deadline, std::function<void(std::optional<Fault>)> done);
  /// Closes all connections. Requests under way fail, later, with an outage.
  void disconnect(const std::string& why);

 private:
  struct Message {
    std::string text;
    std::string secret;  ///< The password or the token in it.
  };

  [[nodiscard]] Message format(const Request& request, std::string_view token) const;
  void exchange(HttpConnection& connection, const Message& message, Time deadline, OnResponse done,
                HttpConnection::OnLine on_line = {});
  void identify(HttpConnection& connection, Time deadline, OnResponse done);
  void on_identity(HttpConnection& connection, Response response, const OnResponse& done);

  struct Pooled {
    ConnectionPtr connection;
    bool streaming = false;  ///< It carries a watch, so its silence means nothing.
  };

  Loop& loop_;
  const Settings& settings_;
  const Address address_;
  const std::string host_header_;
  Identity identity_;
  std::vector<Pooled> pool_;
  std::array<std::size_t, traffic_kinds> in_flight_{};
  Time last_answer_{};
  Time last_lost_request_{};  // When the latest request that timed out was sent.
};

}  // namespace latchkey::detail::etcd
