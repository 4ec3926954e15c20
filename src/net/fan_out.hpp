#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "loop/blocking_call.hpp"
#include "net/address.hpp"

namespace latchkey::detail {

/// Asks every address of some hosts once, all at the same time, and collects the answers until a
/// deadline. It must live until the loop stops.
template <class Answer>
class FanOut {
 public:
  struct Outcome {
    std::size_t host = 0;  ///< Its place in the list.
    Address address;
    Result<Answer> result;

    [[nodiscard]] const Answer* answer() const { return std::get_if<Answer>(&result); }
  };
  using Outcomes = std::vector<Outcome>;
  using Ask = std::function<void(std::size_t host, const Address&, Done<Answer>)>;

  /// `then` is called later, with at least one outcome for each host, in their order.
  FanOut(Loop& loop, const std::vector<Endpoint>& hosts, Time deadline, Ask ask,
         std::function<void(Outcomes)> then)
      : loop_{loop},
        silence_{outage("no answer within " + in_millis(deadline - loop.now()))},
        ask_{std::move(ask)},
        then_{std::move(then)},
        hosts_(hosts.size()),
        pending_{hosts.size() + 1} {
    timer_.set(deadline);
    for (std::size_t index = 0; index < hosts.size(); ++index) look_up(index, hosts[index]);
    count_down();
  }

 private:
  using Addresses = std::vector<Address>;

  void look_up(std::size_t index, const Endpoint& host) {
    hosts_[index] = {{index, {host, host}, outage("the lookup of its name has not returned")}};
    if (is_numeric(host)) return on_addresses(index, resolve(host, false));
    lookups_.emplace_back(loop_, [host] { return resolve(host, true); })
        .run([this, index](const Result<Addresses>& found) { on_addresses(index, found); });
  }

  void on_addresses(std::size_t index, const Result<Addresses>& found) {
    if (!then_) return;
    Outcomes& outcomes = hosts_[index];
    if (const Fault* fault = std::get_if<Fault>(&found)) {
      outcomes.front().result = *fault;
      return count_down();
    }
    outcomes.clear();
    for (const Address& address : std::get<Addresses>(found)) {
      outcomes.push_back({index, address, silence_});
    }
    pending_ += outcomes.size();
    for (Outcome& outcome : outcomes) {
      ask_(index, outcome.address, [this, &outcome](Result<Answer> result) {
        if (!then_) return;
        outcome.result = std::move(result);
        count_down();
      });
    }
    count_down();
  }

  void count_down() {
    if (--pending_ == 0) timer_.set(loop_.now());
  }

  // A server often has an IPv4 and an IPv6 address and listens on one, as with `localhost`. So once
  // a host answers, its addresses of the other family are left out.
  void conclude() {
    Outcomes all;
    for (const Outcomes& outcomes : hosts_) {
      const auto answered =
          std::find_if(outcomes.begin(), outcomes.end(), std::mem_fn(&Outcome::answer));
      for (const Outcome& each : outcomes) {
        if (answered == outcomes.end() ||
            answered->address.storage.ss_family == each.address.storage.ss_family) {
          all.push_back(each);
        }
      }
    }
    std::exchange(then_, nullptr)(std::move(all));
  }

  Loop& loop_;
  const Fault silence_;
  const Ask ask_;
  std::function<void(Outcomes)> then_;
  std::vector<Outcomes> hosts_;
  std::deque<BlockingCall<Addresses>> lookups_;
  std::size_t pending_;
  Timer timer_{loop_, [this] { conclude(); }};
};

/// Whether `host` is written as one of the two forms of `address`.
inline bool names(const Endpoint& host, const Address& address) {
  return host == address.name || host == address.numeric;
}

}  // namespace latchkey::detail
