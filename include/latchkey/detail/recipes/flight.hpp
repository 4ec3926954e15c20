#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/detail/recipes/outage.hpp>
#include <latchkey/detail/recipes/values.hpp>
#include <latchkey/detail/store/shortcuts.hpp>
#include <latchkey/detail/store/side_keys.hpp>

namespace latchkey::detail {

/// One caller's requests about one cache entry, and about the lock on a side key that guards it.
class Flight {
 public:
  Flight(const Client& client, std::string_view name, LockOptions options, std::stop_token stop)
      : client_{client},
        state_{*Access::state(client)},
        values_{values_of(state_)},
        stop_{std::move(stop)} {
    options.watchdog = true;
    arguments_ = Access::arguments(client, name, std::move(options), {});
    key_ = arguments_.keys.front();
    arguments_.policy.revocable = true;
    arguments_.policy.shown_key = std::make_shared<const std::string>(key_);
  }

  [[nodiscard]] Value read() const {
    return state_.ask<Value>("cannot read", key_,
                             [this](Done<Value> done) { values_.get(key_, std::move(done)); });
  }

  /// If `builder` has lost its lock, only those who called before its build began get the value.
  void store(Lock builder, const std::string& value, Millis ttl) const {
    state_.ask<bool>("cannot store", key_, [&](Done<bool> done) {
      values_.set_if_held(LockAccess::claim(builder), own_build_, key_, value, ttl,
                          std::move(done));
    });
    LockAccess::release_in_background(builder);  // Nobody needs it now that the entry is there.
  }

  void invalidate() const {
    const std::string lock = lock_key();
    state_.ask<bool>("cannot invalidate", key_,
                     [&](Done<bool> done) { values_.invalidate(key_, lock, std::move(done)); });
  }

  /// Waits until the entry is there, or `builder` holds the right to build it. Neither, if the wait
  /// ends first.
  [[nodiscard]] Value read_or_become(Lock& builder, Duration wait) {
    const Time deadline = state_.now() + wait;
    const auto left = [this, deadline] { return clamped(deadline - state_.now()); };

    if (Value entry = read()) return entry;
    // After a failed build, the waiting readers take the lock and all miss again, so trying without
    // a wait could fail for ever. A queued writer stops further readers. It queues only briefly, so
    // that those who don't get to build become readers again and return together.
    constexpr Duration queue_briefly = Millis{100};
    for (Duration queue{};; queue = queue_briefly) {
      if (queue == Duration::zero() && tried_shortcut(builder)) {
        if (!builder.empty()) return std::nullopt;
      } else if (Lock lock = acquire(arguments_, std::min(queue, left()))) {
        builder = std::move(lock);
        return look_again(true);
      }
      if (Value value = look_again(false)) return value;
      if (left() == Duration::zero() || !await_builder(left())) return std::nullopt;
      if (Value value = look_again(false)) return value;
    }
  }

 private:
  [[nodiscard]] std::string lock_key() const {
    return state_.store().side_keys->key("flight", key_);
  }

  /// Tries for the lock, and looks again, in one request. False if the store can't.
  [[nodiscard]] bool tried_shortcut(Lock& builder) {
    Shortcuts* shortcuts = state_.store().shortcuts.get();
    if (shortcuts == nullptr || arguments_.mode.fencing) return false;
    const std::shared_ptr<BuildStart> shortcut = shortcuts->start_build(key_);
    AcquireArguments arguments = arguments_;
    arguments.mode.custom = shortcut;
    builder = acquire(std::move(arguments), {});
    if (!builder.empty()) own_build_ = shortcut->mark;
    return !shortcut->declined;
  }

  [[nodiscard]] Value look_again(bool builder) {
    Lookup found = state_.ask<Lookup>("cannot read", key_, [&](Done<Lookup> done) {
      values_.look_again(key_, since_, builder, std::move(done));
    });
    (builder ? own_build_ : since_) = std::move(found.mark);
    return std::move(found.value);
  }

  /// Waits as a reader, because readers are let in together. False if the wait ends first.
  [[nodiscard]] bool await_builder(Duration wait) const {
    // Short, because a reader that dies while it holds the lock delays the next build this long.
    const Millis ttl =
        std::min(arguments_.mode.ttl, std::max(timeout_of(state_.options()), Millis{1000}));
    AcquireArguments arguments = arguments_;
    arguments.mode = {.ttl = ttl, .sharing = Sharing::shared};
    arguments.policy = {.ttl = ttl, .shown_key = arguments_.policy.shown_key};
    arguments.default_ttl = false;
    return acquire(std::move(arguments), wait).release() != ReleaseResult::not_held;
  }

  Lock acquire(AcquireArguments arguments, Duration wait) const {
    arguments.keys.front() = lock_key();
    arguments.wait = wait;
    return LockAccess::acquire(client_, std::move(arguments), stop_, false);
  }

  const Client& client_;
  ClientState& state_;
  Values& values_;
  std::stop_token stop_;
  AcquireArguments arguments_;
  std::string key_;
  BuildMark since_;  // Builds after this one began after this call.
  BuildMark own_build_;
};

/// False if `call` met an outage, and that is tolerated.
template <class Call>
bool try_store(bool tolerate_outage, const Call& call) {
  if (tolerate_outage) return unless_outage(call);
  call();
  return true;
}

}  // namespace latchkey::detail
