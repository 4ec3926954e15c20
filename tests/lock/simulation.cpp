#include "lock/simulation.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "lock/link.hpp"

namespace sim {
namespace {

Time first_of(const EventQueue& queue) {
  return queue.empty() ? detail::never : queue.begin()->first;
}

void run_first(EventQueue& queue) {
  queue.extract(queue.begin()).mapped()();
}

}  // namespace

Node::Node(World& world) : world_{world}, options_{world.client_options} {
  engine_.attach(world.make_link ? world.make_link(*this) : std::make_unique<Link>(world, *this));
}

Time Node::now() const noexcept {
  return world_.now;
}

Call& Node::acquire(std::vector<std::string> names, Duration wait, latchkey::LockOptions options) {
  Call& call = calls.emplace_back();
  options.owner = std::to_string(world_.calls_.size());
  world_.calls_.push_back(&call);
  call.request = detail::make_arguments(engine().backend(), options_, std::move(names), {},
                                        std::move(options), wait);
  call.began = now();

  const auto done = [this, &call, wait](detail::Result<detail::LeasePtr> result) {
    ++call.endings;
    call.ended = now();
    call.running = nullptr;
    const Duration grace = world_.make_link ? detail::restart_grace_of(options_) : Millis{};
    require_by(call.began + wait + timeout + grace,
               "an acquire ends within its wait, the timeout and any grace");
    if (auto* fault = std::get_if<detail::Fault>(&result)) {
      call.fault = std::move(*fault);
    } else if (const auto& lease = std::get<detail::LeasePtr>(result)) {
      call.lease = lease;
      call.granted = true;
      world_.holds_.emplace_back(this, &call);
      world_.require(call.lease->held(), "a new lease is held");
      world_.require(call.lease->grants().size() == call.request.keys.size(),
                     "a lease has all keys");
    } else {
      const bool only_key_granted = call.request.keys.size() == 1 && call.last_answer_granted;
      world_.require(world_.make_link || (call.heard_busy && !only_key_granted),
                     "only the store's no counts as busy");
      world_.require(now() >= call.began + wait, "a wait lasts its time");
    }
    if (call.then) after({}, call.then);
  };
  call.running = engine_.make<detail::Acquisition>(call.request, done).get();
  call.running->start(detail::make_token(options_));
  return call;
}

void Node::cancel(Call& call) {
  if (call.running == nullptr) return;
  call.running->cancel();
  world_.require(call.failed_with(latchkey::Errc::cancelled), "a cancelled call ends at once");
}

void Node::watch(Call& call) {
  call.loss = call.lease->watch();
}

void Node::release(Call& call) {
  const detail::LeasePtr lease = std::exchange(call.lease, nullptr);
  std::erase(world_.holds_, std::pair{this, &call});
  const bool was_held = lease->held();
  const bool closed_held = lease->close() == detail::Lease::Closing::held;
  world_.require(closed_held == was_held && !lease->held(), "closing tells the truth");
  world_.require(!was_held || !call.loss || !call.loss->stop_requested(), "a release is no loss");
  const Time bound = now() + timeout;
  lease->release(bound, [this, &call, bound](detail::Result<bool> result) {
    world_.require(!call.released, "a release ends once");
    require_by(bound, "a release ends within the timeout");
    call.released = std::move(result);
  });
}

void Node::forget(Call& call) {
  call.lease.reset();
  call.released = true;
  std::erase(world_.holds_, std::pair{this, &call});
}

void Node::require_by(Time bound, const char* what) {
  world_.require(now() <= std::max(bound, paused_until_), what);
}

void Node::after(Duration delay, std::function<void()> work) {
  inbox_.emplace(now() + delay, std::move(work));
}

void Node::pause(Duration length) {
  paused_until_ = std::max(paused_until_, now() + length);
}

Time Node::next_step() const {
  return std::max(std::min(first_of(inbox_), next_timer()), paused_until_);
}

// Input comes before timers, as in the real loop.
void Node::step() {
  first_of(inbox_) <= now() ? run_first(inbox_) : static_cast<void>(fire_timer(now()));
  run_deferred();
}

World::~World() {
  // Leases and claims refer to the engines and the store, so they go first.
  events_.clear();
  for (Node& node : nodes_) {
    node.inbox_.clear();
    for (Call& call : node.calls) call.lease.reset();
  }
}

int World::pick(int least, int most) {
  return least + static_cast<int>(random_() % static_cast<std::uint64_t>(most - least + 1));
}

Duration World::span(Duration least, Duration most) {
  return least + (most - least) * pick(0, 1000) / 1000;
}

void World::require(bool condition, const char* rule) {
  if (condition) return;
  broken.try_emplace(rule,
                     std::chrono::floor<Millis>(now.time_since_epoch() - std::chrono::hours{1}));
}

void World::break_lock(const std::string& key, Duration keep_out) {
  const std::string token = store.holder(key);
  for (const auto& [node, call] : holds_) {
    for (const detail::Grant& grant : call->lease->grants()) {
      if (grant.claim->key != key || grant.claim->token != token) continue;
      call->broken = true;
      taken_away_.emplace(key, token);
      store.replace(key, token, "placeholder");
      return after(keep_out, [this, key] { store.release(key, "placeholder"); });
    }
  }
}

bool World::step(Time limit) {
  for (Node& node : nodes_) {
    if (node.paused_until_ <= now) node.run_deferred();  // What a test has started from outside.
  }
  Time next = first_of(events_);
  Node* due = nullptr;
  for (Node& node : nodes_) {
    if (const Time time = node.next_step(); time < next)
      std::tie(next, due) = std::pair{time, &node};
  }
  if (next > limit) return false;
  if (next > now) {
    now = next;
    check();
  }
  due != nullptr ? due->step() : run_first(events_);
  check();
  return true;
}

void World::run_for(Duration length) {
  const Time limit = now + length;
  while (step(limit)) {
  }
  now = std::max(now, limit);  // A step of a test may take time.
  check();
}

void World::run_out() {
  const Time limit = now + std::chrono::minutes{10};
  while (step(limit)) {
  }
  for (Node& node : nodes_) {
    require(node.engine().operations() == 0 && node.engine().scheduler().pending_cleanups() == 0 &&
                node.next_step() == detail::never && !node.expects_input(),
            "nothing is left in the engine");
    for (const Call& call : node.calls) {
      require(call.endings == 1, "an acquire ends once");
      require(call.granted == call.released.has_value(), "a release ends once");
    }
  }
}

void World::check() {
  for (const auto& [key, token] : taken_away_) {
    require(!store.holds(key, token), "a broken lock stays broken");
  }
  std::vector<std::string_view> held_keys;
  for (const auto& [node, call] : holds_) {
    check_hold(*node, *call);
    if (call->seen_lost || call->broken) continue;
    for (const std::string& key : call->request.keys) {
      require(std::count(held_keys.begin(), held_keys.end(), key) == 0, "never two holders");
      held_keys.emplace_back(key);
    }
  }
}

void World::check_hold(const Node& node, Call& call) {
  const Duration remaining = call.lease->remaining();
  if (remaining == Duration::zero()) {
    call.seen_lost = true;
    const bool overdue = now > std::max(call.deadline, node.paused_until_);
    require(!call.loss || !overdue || call.loss->stop_requested(), "loss is announced in time");
    return;
  }
  require(!call.seen_lost, "once false, held() stays false");
  require(!call.loss || !call.loss->stop_requested(), "a held lease is not announced lost");
  call.deadline = now + remaining;
  const detail::LeasePolicy& policy = call.request.policy;
  require(call.deadline + policy.margin <= call.ended + policy.max_hold, "max_hold caps the lease");
  if (make_link || call.broken) return;
  for (const detail::Grant& grant : call.lease->grants()) {
    require(call.deadline + policy.margin <= store.end_for(grant.claim->key, grant.claim->token),
            "held() claims no more than the store granted");
  }
}

}  // namespace sim
