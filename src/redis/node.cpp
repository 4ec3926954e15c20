#include "redis/node.hpp"

#include <algorithm>

#include "redis/server_error.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr Millis subscription_check_interval{1000};
constexpr Millis denial_memory{10'000};

}  // namespace

Lane::Lane(Loop& loop, Endpoint endpoint, const Login& login, Connection::Hooks hooks, int replicas)
    : loop_{loop},
      timeout_{login.timeout},
      replicas_{replicas},
      connection_{loop, std::move(endpoint), login, std::move(hooks)} {}

void Lane::confirm(Time deadline, Done<bool> done) {
  unasked_.push_back({deadline, std::move(done)});
  if (!asking_) ask();
}

void Lane::ask() {
  asking_ = true;
  asked_ = std::exchange(unasked_, {});
  Time until = loop_.now() + slice_;
  for (const Write& write : asked_) until = std::min(until, write.deadline);
  const Millis length = std::max(std::chrono::ceil<Millis>(until - loop_.now()), Millis{1});
  connection_.send({"WAIT", std::to_string(replicas_), std::to_string(length.count())}, timeout_,
                   [this](const Result<Reply>& result) { on_answer(result); });
}

void Lane::on_answer(const Result<Reply>& result) {
  std::vector<Write> writes = std::exchange(asked_, {});
  const Reply* reply = std::get_if<Reply>(&result);
  const auto count = reply != nullptr ? reply->integer() : std::nullopt;

  if (!count) {
    // The connection may be gone, and a WAIT on a new one would succeed at once: fail them all.
    Fault fault = reply == nullptr ? std::get<Fault>(result) : unexpected_reply();
    if (reply != nullptr && reply->error()) {
      fault = ServerError::parse(*reply->error()).fault;
      if (!fault.transient)
        fault = {Errc::not_replicated, "replicas needs WAIT, but " + fault.cause};
    }
    fault.may_have_run = true;
    std::move(unasked_.begin(), unasked_.end(), std::back_inserter(writes));
    unasked_.clear();
    asking_ = false;
    for (const Write& write : writes) write.done(fault);
    return;
  }

  const Time now = loop_.now();
  for (Write& write : writes) {
    if (*count >= replicas_) {
      write.done(true);
    } else if (now < write.deadline) {
      unasked_.push_back(std::move(write));
    } else {
      write.done(Fault{Errc::not_replicated,
                       "only " + std::to_string(*count) + " of " + std::to_string(replicas_) +
                           " replicas confirmed it in time",
                       false, true});
    }
  }
  asking_ = false;
  slice_ = *count >= replicas_ || unasked_.empty() ? first_slice : std::min(2 * slice_, timeout_);
  if (!unasked_.empty()) ask();
}

Subscription::Subscription(Loop& loop, Endpoint endpoint, const Login& login, std::string channel,
                           Listener& listener)
    : loop_{loop},
      timeout_{login.timeout},
      channel_{std::move(channel)},
      listener_{listener},
      connection_{loop,
                  std::move(endpoint),
                  login,
                  {.on_lost = [this](bool was_ready) { on_lost(was_ready); },
                   .on_message =
                       [this](std::string_view token) {
                         last_checked_ = loop_.now();
                         listener_.wake(token);
                       }}} {}

Subscription::State Subscription::use() {
  last_used_ = loop_.now();
  const Duration unchecked = last_used_ - last_checked_;
  if (state_ == State::down || (state_ == State::denied && unchecked > denial_memory)) {
    subscribe();
  } else if (state_ == State::live && unchecked > subscription_check_interval) {
    // Any answer will do, also a denial. With none, the connection is dropped.
    last_checked_ = last_used_;
    connection_.send({"PING"}, timeout_, [](const Result<Reply>&) {});
  }
  return state_;
}

void Subscription::subscribe() {
  state_ = State::coming;
  connection_.send({"SUBSCRIBE", channel_}, timeout_, [this](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return;
    last_checked_ = loop_.now();
    if (const auto error = reply->error()) {
      state_ = ServerError::parse(*error).fault.transient ? State::down : State::denied;
    } else {
      state_ = State::live;
      listener_.wake_first_waiters();
    }
  });
}

void Subscription::on_lost(bool was_ready) {
  const bool was_live = std::exchange(state_, State::down) == State::live;
  // Until it is back, a release takes this client's waiters for dead.
  if (was_ready && was_live && loop_.now() - last_used_ < subscription_check_interval) subscribe();
}

Lane& Node::lane(LaneId id) {
  if (const auto found = lanes_.find(id); found != lanes_.end()) return found->second;
  Connection::Hooks hooks{
      .on_ready = [this, id] { owner_.on_ready(*this, lanes_.at(id).connection()); },
      .on_lost = [this](bool was_ready) { owner_.on_lost(*this, was_ready); }};
  return lanes_.try_emplace(id, loop_, endpoint_, login_, std::move(hooks), id.replicas)
      .first->second;
}

Subscription& Node::subscription(const std::string& channel, Listener& listener) {
  if (!subscription_) {
    subscription_ = std::make_unique<Subscription>(loop_, endpoint_, login_, channel, listener);
  }
  return *subscription_;
}

void Node::disconnect(const Fault& fault) {
  for (auto& [id, each] : lanes_) each.connection().drop(fault);
  if (subscription_) subscription_->connection().drop(fault);
}

}  // namespace latchkey::detail::redis
