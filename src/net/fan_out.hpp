#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include <latchkey/detail/base/gather.hpp>

#include "base/time_limit.hpp"
#include "loop/blocking_call.hpp"
#include "net/address.hpp"

namespace latchkey::detail {

/// Asks every address of some hosts once, all at the same time, and gathers the results until a
/// deadline. Unlike Survey it chooses nothing, and reports each host, even one whose name can't be
/// resolved. It must live until the loop stops.
template <class T>
class FanOut {
 public:
  /// What came of asking one address.
  struct Visit {
    std::size_t host = 0;  ///< Its place in the list.
    Address address;
    Result<T> result;

    /// Null after a fault.
    [[nodiscard]] const T* value() const { return std::get_if<T>(&result); }
  };
  using Visits = std::vector<Visit>;
  using Ask = std::function<void(std::size_t host, const Address&, Done<T>)>;

  /// `then` is called later, with at least one visit for each host, in their order.
  FanOut(Loop& loop, const std::vector<Endpoint>& hosts, Time deadline, Ask ask,
         std::function<void(Visits)> then)
      : loop_{loop},
        deadline_{deadline},
        silence_{outage("no answer within " + in_millis(deadline - loop.now()))},
        ask_{std::move(ask)} {
    gather<Visits>(
        hosts.size(),
        [&](std::size_t index, Done<Visits> done) {
          look_up(index, hosts[index], std::move(done));
        },
        [&loop, then = std::move(then)](const Results<Visits>& by_host) {
          Visits all;
          for (const Result<Visits>& each : by_host) append(all, std::get<Visits>(each));
          // Deferred, since it may close the connection that has delivered the last result.
          loop.defer([then, all = std::move(all)] { then(all); });
        });
  }

 private:
  using Addresses = std::vector<Address>;

  void look_up(std::size_t index, const Endpoint& host, Done<Visits> done) {
    const auto then = [this, index, host, done = std::move(done)](const Result<Addresses>& found) {
      const Fault* fault = std::get_if<Fault>(&found);
      if (fault != nullptr) return done(Visits{Visit{index, {host, host}, *fault}});
      visit(index, std::get<Addresses>(found), done);
    };
    if (is_numeric(host)) return then(resolve(host, false));
    const Fault late = outage("the lookup of its name has not returned");
    lookups_.emplace_back(loop_, [host] { return resolve(host, true); })
        .run(time_limited<Addresses>(loop_, deadline_, late, then));
  }

  void visit(std::size_t host, const Addresses& addresses, const Done<Visits>& done) {
    const auto ask = [&](std::size_t index, Done<T> one) {
      ask_(host, addresses[index], time_limited(loop_, deadline_, silence_, std::move(one)));
    };
    gather<T>(addresses.size(), ask, [host, addresses, done](Results<T> results) {
      Visits visits;
      for (Result<T>& result : results) {
        visits.push_back({host, addresses[visits.size()], std::move(result)});
      }
      done(std::move(visits));
    });
  }

  // A server often has an IPv4 and an IPv6 address and listens on one, as with `localhost`. So once
  // a host answers, its addresses of the other family are left out.
  static void append(Visits& all, const Visits& of_host) {
    const auto answered = std::ranges::find_if(of_host, &Visit::value);
    for (const Visit& each : of_host) {
      if (answered == of_host.end() ||
          answered->address.storage.ss_family == each.address.storage.ss_family) {
        all.push_back(each);
      }
    }
  }

  Loop& loop_;
  const Time deadline_;
  const Fault silence_;
  const Ask ask_;
  std::deque<BlockingCall<Addresses>> lookups_;
};

/// Whether `host` is written as one of the two forms of `address`.
inline bool names(const Endpoint& host, const Address& address) {
  return host == address.name || host == address.numeric;
}

}  // namespace latchkey::detail
