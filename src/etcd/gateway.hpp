#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/unless_failed.hpp"
#include "etcd/membership.hpp"
#include "net/credentials.hpp"

namespace latchkey::detail::etcd {

struct SendOptions {
  Traffic traffic = Traffic::call;
  /// The cluster whose lease IDs or revisions the request names; 0: it names none. They mean
  /// nothing to another cluster, so once the client has moved, the reply is `Reply::gone`.
  ClusterId cluster = 0;
  /// Avoid a member or a connection that has been silent for this long. It is no deadline, so one
  /// lock's hurry never closes a connection or fails another lock's request.
  Duration max_silence = forever;

  [[nodiscard]] SendOptions at(ClusterId id) const { return {traffic, id, max_silence}; }
};

/// Sends requests to etcd's JSON gateway: queues them, logs in, picks a member and a connection,
/// and tries the other members if one can't have run the request. A request that may have run is
/// never sent again. Callbacks come later and from the loop.
class Gateway final : private Membership::Owner {
 public:
  using WatchId = std::uint64_t;

  /// `on_cluster_changed` is called when the URL has come to lead to another cluster.
  Gateway(Loop& loop, Listener& listener, const Config& config, const ClientOptions& options,
          std::function<void()> on_cluster_changed);

  void send(Request request, SendOptions options, Done<Reply> done);

  /// `on_message` gets null, once, when the stream has ended for any reason but `cancel`. Gives 0,
  /// and calls nothing, while the gateway has no member or has yet to log in.
  WatchId watch(const Request& request, std::function<void(const Reply*)> on_message);
  void cancel(WatchId id);

  /// 0 until it is known.
  [[nodiscard]] ClusterId cluster_id() const { return membership_.id(); }
  /// From the last login to that cluster; empty if there was none.
  [[nodiscard]] std::string token() const { return token_.value_or(""); }

 private:
  /// A member that has failed a request without running it.
  struct Rejection {
    Endpoint address;
    bool new_connection_only = false;  ///< Its open connections may still work.
  };
  struct Pending {
    Request request;
    SendOptions options;
    Done<Reply> done;
    std::vector<Rejection> rejections = {};
    Fault fault = {};  ///< To report once every member has rejected it.
    bool logged_in_again = false;
  };
  /// One transmission of a request.
  struct Transmission {
    Member* member = nullptr;
    Time sent{};
    Time deadline{};
    std::uint64_t logins = 0;  ///< Tells which token it carried.
  };
  struct OpenWatch {
    const Member* member = nullptr;
    std::weak_ptr<HttpConnection> connection;
    std::function<void(const Reply*)> on_message;
  };
  using Queue = std::deque<Pending>;

  void on_survey(const std::optional<Fault>& fault) override;
  void on_cluster_changed() override;

  Queue& queue(Traffic traffic) { return queues_[static_cast<std::size_t>(traffic)]; }
  [[nodiscard]] Duration time_limit(std::size_t members) const;
  void send_queued();
  bool send_first(Traffic traffic);
  void transmit(Pending pending, Member& member, const Member::ConnectionPtr& connection,
                Duration limit);
  void on_reply(Pending pending, const Transmission& transmission, Reply reply);
  void on_failure(Pending pending, const Transmission& transmission, Failure failure);
  void on_member_failure(Pending pending, const Transmission& transmission, Failure failure);
  void fail_all(Queue& requests, const Fault& fault);

  [[nodiscard]] bool has_credentials() const { return url_credentials_ || credentials_source_; }
  void log_in();
  void authenticate(const Credentials& credentials);
  void on_login(Result<Reply> result);
  void fail_login(Fault fault);

  void end_watches_on(const Member& member);
  void end_watch(WatchId id);

  Loop& loop_;
  const Duration timeout_;
  const std::function<void()> on_cluster_changed_;
  Membership membership_;
  std::array<Queue, traffic_kinds> queues_;
  Time last_reply_{};

  const std::optional<Credentials> url_credentials_;
  const std::shared_ptr<CredentialsSource> credentials_source_;
  /// Empty: the cluster needs none. Absent: log in first. A token stays in use until a login gives
  /// a new one, since other members may still accept what one has refused.
  std::optional<std::string> token_;
  std::uint64_t logins_ = 0;
  bool logging_in_ = false;
  Queue awaiting_login_;  // Their token was refused.
  Timer credentials_timer_;

  std::map<WatchId, OpenWatch> watches_;
  WatchId last_watch_id_ = 0;
};

}  // namespace latchkey::detail::etcd
