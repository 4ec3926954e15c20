#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "etcd/config.hpp"
#include "etcd/http.hpp"
#include "etcd/members.hpp"
#include "etcd/requests.hpp"

namespace latchkey::detail::etcd {

/// A request takes a connection to itself. Each kind of work has a few of its own, so that a crowd
/// of callers or waiters delays no holder's renewal.
enum class Lane : std::size_t { calls, renewals, waiters };

struct Route {
  Lane lane = Lane::calls;
  Duration patience = forever;  ///< The client's timeout applies as well.
};

/// etcd's JSON gateway, on whichever member answers, logged in if need be. Callbacks come later and
/// from the loop.
class Gateway {
 public:
  using WatchId = Http::Id;

  Gateway(Loop& loop, const Config& config, const ClientOptions& options);

  void send(Request request, Route route, Done<Reply> done);

  /// `on_message` gets null, once, when the stream has ended for any reason but `cancel`. Gives 0,
  /// and calls nothing, if the gateway is between members or logins.
  WatchId watch(Request request, std::function<void(const Reply*)> on_message);
  void cancel(WatchId id);

 private:
  struct Call {
    Request request;
    Route route;
    Done<Reply> done;
    bool logged_in_again = false;
  };
  struct Backlog {
    std::deque<Call> calls;
    std::size_t in_flight = 0;
  };
  using Outcome = std::variant<Reply, Refusal>;

  Backlog& backlog(Lane lane) { return lanes_[static_cast<std::size_t>(lane)]; }
  [[nodiscard]] bool has_login() const { return credentials_ || options_.credentials; }
  [[nodiscard]] Duration patience() const;
  [[nodiscard]] Http::Post post_for(const Request& request, Duration limit) const;

  void pump();
  bool get_ready();
  void dispatch(Call call);
  void on_outcome(Call call, std::uint64_t login, Outcome outcome);
  Outcome read(std::uint64_t turn, Result<Http::Response> result);
  void fetch_credentials();
  void log_in(const Credentials& credentials);
  void on_login(Outcome outcome);
  void move_on();
  void end_watch(WatchId id);
  void fail_backlog(const Fault& fault);

  Loop& loop_;
  const ClientOptions& options_;
  const std::optional<Credentials> credentials_;
  Members members_;
  Http http_;
  std::array<Backlog, 3> lanes_;
  std::map<WatchId, std::function<void(const Reply*)>> watches_;

  std::optional<std::string> token_;  // Empty: the cluster needs none. Absent: log in first.
  std::uint64_t logins_ = 0;
  enum class Login { idle, fetching, sent } login_ = Login::idle;
  Timer stall_;  // Bounds the wait for a resolver or the credentials callback.
};

/// One step of several: passes a fault on to `done`, and otherwise calls `then(value, done)`.
template <class Value, class T, class Then>
Done<Value> unless_failed(Done<T> done, Then then) {
  return [done = std::move(done), then = std::move(then)](Result<Value> result) {
    if (Fault* fault = std::get_if<Fault>(&result)) return done(std::move(*fault));
    then(std::get<Value>(result), done);
  };
}

}  // namespace latchkey::detail::etcd
