#include <latchkey/detail/lock/listener.hpp>
#include <latchkey/detail/store/side_keys.hpp>

#include "loop/loop.hpp"
#include "store/transfers.hpp"
#include "testing/state.hpp"

namespace latchkey::detail::memory {
namespace {

/// One client's wake-ups, which its loop collects. The store's mutex guards it.
struct Mailbox {
  platform::WakeEvent event;
  std::vector<std::string> tokens;
};

struct MemoryClaim : Claim {
  std::shared_ptr<Mailbox> mailbox;
};

/// Not transient, so that a test doesn't sit out the client's timeout.
Fault unreachable() {
  return {Errc::unavailable, "it was made unreachable with set_reachable(false)"};
}

/// Transient, so that the call goes on until the store thaws or its time runs out.
Fault frozen() {
  return outage("it was frozen with set_frozen(true)");
}

/// A check is answered without a wait, so the loop's mutex is never free between checks. In a build
/// with sanitizers, Redis' rate of checks would keep callers out.
constexpr Capacity in_process_capacity{.check_spacing = std::chrono::microseconds{500}};

class MemoryScan final : public Scan {
 public:
  explicit MemoryScan(std::function<void(Done<Step>)> step) : step_{std::move(step)} {}
  void next(Done<Step> done) override { step_(std::move(done)); }

 private:
  std::function<void(Done<Step>)> step_;
};

class MemoryBackend final : public Backend,
                            public Admin,
                            public SideKeys,
                            public Values,
                            public Transfers {
 public:
  MemoryBackend(Loop& loop, Listener& listener, std::shared_ptr<State> state, bool queue)
      : Backend{"the test store", in_process_capacity},
        Admin{loop},
        loop_{loop},
        listener_{listener},
        state_{std::move(state)},
        queue_{queue} {}

  [[nodiscard]] ClaimPtr make_claim(Claim claim) const override {
    return std::make_shared<MemoryClaim>(MemoryClaim{std::move(claim), mailbox_});
  }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    if (attempt.wait) watch_.set(mailbox_->event.fd(), POLLIN);
    Fault fault = unreachable();
    fault.transient = attempt.wait && attempt.contended;
    run(
        std::move(done),
        [&](State& state) {
          Answer answer = state.locks.acquire(claim, attempt.wait && queue_);
          if (!queue_) {
            answer.probe_after = polling_interval;
            answer.polling_round = foreign_polling_round;
          }
          return confirmed(state, claim->mode, answer);
        },
        std::move(fault));
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override {
    run(std::move(done), [&](State& state) -> Result<Renewed> {
      const bool held = state.locks.renew(*claim, renewal);
      if (held && !renewal.check && claim->mode.replicas > state.replicas) {
        return too_few_replicas(state, claim->mode);
      }
      return Renewed{held};
    });
  }

  // While unreachable it acts as a release whose reply was lost, and gives a code that isn't
  // retried. Otherwise destroying the client would wait for the retries.
  void release(const ClaimPtr& claim, Done<bool> done) override {
    const std::lock_guard guard{state_->mutex};
    if (state_->frozen) return reply<bool>(std::move(done), frozen());
    const bool released = state_->locks.release(*claim);
    reply(std::move(done),
          state_->reachable ? Result<bool>{released} : Fault{Errc::denied, unreachable().cause});
  }

  void break_lock(const std::string& key, LockInfo::Kind /*kind*/, const LockInfo::Holder& holder,
                  Done<bool> done) override {
    run(std::move(done), [&](State& state) {
      return state.locks.release({key, holder.token, {}, {}});
    });
  }

  void replace_holder(const std::string& key, LockInfo::Kind /*kind*/,
                      const LockInfo::Holder& holder, const LockInfo::Holder& placeholder,
                      Done<bool> done) override {
    run(std::move(done),
        [&](State& state) { return state.locks.replace_holder(key, holder.token, placeholder); });
  }

  void ping(Done<bool> done) override {
    run(std::move(done), [](State&) { return true; });
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    run(std::move(done), [&](State& state) { return state.locks.inspect(key); });
  }

  [[nodiscard]] std::shared_ptr<Scan> scan(KeyFilter filter) override {
    return std::make_shared<MemoryScan>(
        [this, filter = std::move(filter), from = std::string{}](Done<Scan::Step> done) mutable {
          run(std::move(done), [&](State& state) { return state.locks.scan(filter, from); });
        });
  }

  void describe(Done<NodeReports> done) override {
    run(std::move(done), [this](State&) { return NodeReports{{.address = address()}}; });
  }

  bool collect_wake_ups() {
    std::vector<std::string> tokens;
    {
      const std::lock_guard guard{state_->mutex};
      mailbox_->event.reset();
      tokens.swap(mailbox_->tokens);
    }
    for (const std::string& token : tokens) listener_.wake(token);
    return !tokens.empty();
  }

 private:
  void downgrade(const ClaimPtr& claim, Done<Answer> done) override {
    run(std::move(done), [&](State& state) {
      claim->mode.sharing = Sharing::shared;
      return confirmed(state, claim->mode, state.locks.downgrade(*claim));
    });
  }

  void fenced_get(const std::string& key, std::int64_t fence, Done<Value> done) override {
    run(std::move(done), [&](State& state) -> Result<Value> {
      State::FencedValue& stored = state.fenced_values[key];
      if (auto stale = stamp(stored, fence)) return *stale;
      return stored.value;
    });
  }

  void fenced_set(const Write& write, Done<bool> done) override {
    run(std::move(done), [&](State& state) -> Result<bool> {
      State::FencedValue& stored = state.fenced_values[write.key];
      if (auto stale = stamp(stored, write.fence)) return *stale;
      stored.value = write.value;
      return true;
    });
  }

  void get(const std::string& key, Done<Value> done) override {
    run(std::move(done), [&](State& state) { return state.cache.get(key, state.clock.now()); });
  }

  void look_again(const std::string& key, const BuildMark& since, bool builder,
                  Done<Lookup> done) override {
    run(std::move(done), [&](State& state) {
      return state.cache.look_again(key, since, builder, state.clock.now());
    });
  }

  void set_if_held(const Claim& holder, const BuildMark& mark, const std::string& key,
                   const std::string& value, Millis ttl, Done<bool> done) override {
    run(std::move(done), [&](State& state) {
      const bool held = state.locks.writer(holder.key).get() == &holder;
      held ? state.cache.set(key, value, state.clock.now() + ttl)
           : state.cache.keep_spare(key, {value, mark});
      return held;
    });
  }

  void invalidate(const std::string& key, const std::string& lock_key, Done<bool> done) override {
    run(std::move(done), [&](State& state) {
      state.cache.erase(key);
      if (const ClaimPtr builder = state.locks.writer(lock_key)) state.locks.release(*builder);
      return true;
    });
  }

  static std::optional<Fault> stamp(State::FencedValue& stored, std::int64_t fence) {
    if (fence < stored.stamp) return stale_fence(fence, stored.stamp);
    stored.stamp = fence;
    return std::nullopt;
  }

  static Fault too_few_replicas(const State& state, const Mode& mode) {
    return {Errc::not_replicated,
            std::to_string(state.replicas) + " of " + std::to_string(mode.replicas) +
                " replicas confirmed it; see set_replicas",
            false, true};
  }

  static Result<Answer> confirmed(const State& state, const Mode& mode, Result<Answer> result) {
    const Answer* answer = std::get_if<Answer>(&result);
    const bool unconfirmed = answer != nullptr && answer->granted && mode.replicas > state.replicas;
    return unconfirmed ? too_few_replicas(state, mode) : std::move(result);
  }

  /// Runs a request now, unless the store is unreachable or frozen, and answers later.
  template <class T, class Action>
  void run(Done<T> done, const Action& request, Fault if_unreachable = unreachable()) {
    const std::lock_guard guard{state_->mutex};
    if (!state_->reachable) return reply<T>(std::move(done), std::move(if_unreachable));
    if (state_->frozen) return reply<T>(std::move(done), frozen());
    reply<T>(std::move(done), request(*state_));
  }

  template <class T>
  void reply(Done<T> done, Result<T> result) {
    loop_.defer([done = std::move(done), result = std::move(result)]() mutable {
      done(std::move(result));
    });
  }

  Loop& loop_;
  Listener& listener_;
  const std::shared_ptr<State> state_;
  const bool queue_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  Watch watch_{loop_, [this](int /*events*/) { collect_wake_ups(); }};
};

}  // namespace

void wake(const Claim& waiter) {
  Mailbox& mailbox = *static_cast<const MemoryClaim&>(waiter).mailbox;
  mailbox.tokens.push_back(waiter.token);
  mailbox.event.raise();
}

bool deliver_wake_ups(Backend& backend) {
  return static_cast<MemoryBackend&>(backend).collect_wake_ups();
}

StoreFactory store_factory(std::shared_ptr<State> state) {
  return [state = std::move(state)](Loop& loop, Listener& listener, const ClientOptions& options) {
    loop.skip(state->clock.skipped());
    const auto store = std::make_shared<MemoryBackend>(loop, listener, state, options.queue);
    return Store{store, store, store, store, store};
  };
}

}  // namespace latchkey::detail::memory
