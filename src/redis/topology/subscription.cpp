#include "redis/topology/subscription.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr Millis link_check_interval{1000};
constexpr Millis denial_memory{10'000};

}  // namespace

Subscription::Subscription(Loop& loop, Address address, const ConnectOptions& options,
                           std::string channel, Listener& listener)
    : loop_{loop},
      channel_{std::move(channel)},
      listener_{listener},
      connection_{loop,
                  std::move(address),
                  options,
                  {.on_lost = [this](Connection::Loss, const Fault&) { on_lost(); },
                   .on_message = [this](std::string_view message) { on_message(message); }}} {}

Subscription::State Subscription::use() {
  last_used_ = loop_.now();
  const Duration unchecked = last_used_ - last_checked_;
  if (state_ == State::down || (state_ == State::denied && unchecked > denial_memory)) {
    subscribe();
  } else if (state_ == State::live && unchecked > link_check_interval) {
    // Any answer will do, also a denial. With none, the connection is dropped.
    last_checked_ = last_used_;
    connection_.send({"PING"}, [](const Result<Reply>&) {});
  }
  return state_;
}

void Subscription::subscribe() {
  state_ = State::subscribing;
  connection_.send({"SUBSCRIBE", channel_}, [this](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return;
    last_checked_ = loop_.now();
    if (const auto fault = fault_in(*reply)) {
      state_ = fault->transient ? State::down : State::denied;
    } else {
      state_ = State::live;
      live_since_ = last_checked_;
      listener_.wake_all_waiters();
    }
  });
}

// "<token>" wakes a waiter, and "<token> <fence>" may follow it in the same read.
void Subscription::on_message(std::string_view message) {
  constexpr std::size_t most_grants = 4096;  // Those that come too late are never taken.
  last_checked_ = loop_.now();
  const std::size_t space = message.find(' ');
  if (space == std::string_view::npos) return listener_.wake(message);
  const auto fence = parse_number(message.substr(space + 1));
  if (space != token_size || !fence) return;
  if (grants_.size() >= most_grants) grants_.clear();
  grants_.insert_or_assign(std::string{message.substr(0, space)}, *fence);
}

std::optional<std::int64_t> Subscription::take_grant(const std::string& token, Time since) {
  const auto grant = grants_.extract(token);
  return grant && live_since_ <= since ? std::optional{grant.mapped()} : std::nullopt;
}

void Subscription::on_lost() {
  live_since_ = never;
  grants_.clear();
  const bool was_live = std::exchange(state_, State::down) == State::live;
  // Until it is back, a release takes this client's waiters for dead.
  if (was_live && loop_.now() - last_used_ < link_check_interval) subscribe();
}

}  // namespace latchkey::detail::redis
