// One process of a torture run: torture_worker DIRECTORY INDEX SEED URL...
// Its threads share a Client, and increment counters under locks until they are told to stop.
#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>

#include <latchkey/break_lock.hpp>
#include <latchkey/inspect.hpp>
#include <latchkey/lock.hpp>
#ifdef TORTURE_ETCD
#include <latchkey/etcd.hpp>
#endif
#ifdef TORTURE_REDLOCK
#include <latchkey/redlock.hpp>
#endif
#ifdef TORTURE_ZOOKEEPER
#include <latchkey/zookeeper.hpp>
#endif

#include "torture/database.hpp"
#include "torture/random.hpp"
#include "torture/shared_state.hpp"

namespace torture {
namespace {

using namespace std::chrono_literals;

using Order = SharedState::Order;

constexpr std::uint32_t kThreads = 2;
/// The first few names get all the readers and a share of the writers, so that queues form there.
constexpr std::size_t kHotNames = 2;

latchkey::Client connect(const Workload& workload, const std::vector<std::string>& urls) {
  latchkey::ClientOptions options{.timeout = workload.timeout};
  options.background_release = workload.background_release;
  if (workload.without.restart_grace) options.restart_grace = 0ms;
  if (workload.without.eviction_refusal) options.allow_eviction = true;
#ifdef TORTURE_ETCD
  if (workload.backend == Backend::etcd) return latchkey::etcd::connect(urls.at(0), options);
#endif
#ifdef TORTURE_REDLOCK
  if (workload.backend == Backend::redlock) return latchkey::redlock::connect(urls, options);
#endif
#ifdef TORTURE_ZOOKEEPER
  if (workload.backend == Backend::zookeeper) {
    return latchkey::zookeeper::connect(urls.at(0), options);
  }
#endif
  return latchkey::Client{urls.at(0), options};
}

bool refused_for(const latchkey::Error& error, std::string_view cause) {
  return error.code() == latchkey::Errc::refused &&
         std::string_view{error.what()}.find(cause) != std::string_view::npos;
}

/// Rethrows the current error unless faults explain it.
void tolerate(const latchkey::Error& error) {
  if (!refused_for(error, "OOM") && error.code() != latchkey::Errc::unavailable &&
      error.code() != latchkey::Errc::not_replicated) {
    throw;
  }
}

class Contender {
 public:
  Contender(const latchkey::Client& client, SharedState& shared, const std::string& dir,
            const Hold& identity, std::uint64_t seed)
      : identity_{identity},
        client_{client},
        shared_{shared},
        workload_{shared.workload},
        state_{shared.workers.at(identity.worker)},
        journal_{dir},
        database_{dir},
        random_{seed} {}

  void run() {
    while (shared_.phase == SharedState::Phase::work) {
      // Ahead of the run's quota, more speed would only take CPU from the other scenarios.
      if (shared_.acquisitions >= shared_.wanted) std::this_thread::sleep_for(scale() / 25);
      choose();
      if (acquire() == Answer::granted) {
        work();
        release();
      } else {
        std::this_thread::sleep_for(scale() / 200);
      }
    }
  }

  /// Takes a long lease, and keeps it until told to release it.
  void carry_out(Order& order) {
    order_ = &order;
    Hold hold = identity_;
    hold.kind = order.lease.kind;
    hold.name = order.lease.name;
    holds_.assign(1, hold);
    hold.first = false;
    hold.name = order.lease.second_name;
    if (hold.kind == Kind::all) holds_.push_back(hold);

    Answer answer = acquire();
    for (; answer != Answer::granted; answer = acquire()) {
      if (answer == Answer::evicting && order.lease.may_be_refused) break;
      std::this_thread::sleep_for(5ms);
    }
    if (answer == Answer::granted) {
      work();
      release();
    } else {
      order.state = Order::State::refused;
      while (!order.to_release) std::this_thread::sleep_for(5ms);
    }
    order.state = Order::State::none;
  }

 private:
  enum class Answer { granted, busy, evicting, none };

  /// Half the time while there are long leases, asks for one's lock.
  bool choose_as_rival() {
    rival_of_ = nullptr;
    Order& order = shared_.orders.at(random_.below(kMaxLongLeases));
    if (order.state != Order::State::held || random_.one_in(2)) return false;
    const LongLease lease = order.lease;
    Hold hold = identity_;
    hold.name = lease.kind == Kind::all && random_.one_in(2) ? lease.second_name : lease.name;
    if (hold.name == workload_.counters) {
      hold.kind = Kind::permit;
    } else if (workload_.groups && random_.one_in(4)) {
      hold.kind = Kind::reader;
    }
    if (hold.kind != Kind::reader && hold.name == lease.name && hold.worker != lease.worker) {
      rival_of_ = &order;
    }
    holds_.assign(1, hold);
    return true;
  }

  void choose() {
    if (choose_as_rival()) return;
    Hold hold = identity_;
    hold.name = random_.below(workload_.counters);
    // After the faults, the names that are yet to be granted come first: chance takes too long.
    for (std::size_t passed = 0; passed < workload_.counters; ++passed) {
      if (shared_.name_asked.at(hold.name).load() < shared_.faults_ended.load()) break;
      hold.name = (hold.name + 1) % workload_.counters;
    }
    // Faults aim at parked holders, and a broken promise shows only if a rival is trying.
    const SharedState::Worker& other = shared_.workers.at(random_.below(kWorkers));
    if (other.parking == SharedState::Parking::parked) hold.name = other.parked_name;
    const std::size_t choice = random_.below(20);
    if (choice == 0 && workload_.several) hold.kind = Kind::all;
    if (choice == 1 && workload_.groups) hold.kind = Kind::reader;
    if (hold.kind == Kind::reader || random_.one_in(10)) hold.name %= kHotNames;
    if (choice == 2 && workload_.groups) {
      hold.kind = Kind::permit;
      hold.name = workload_.counters;
    }
    holds_.assign(1, hold);
    if (hold.kind != Kind::all) return;
    hold.first = false;
    for (std::size_t more = 1 + random_.below(2); more > 0; --more) {
      hold.name = (hold.name + 1 + random_.below(workload_.counters / 3)) % workload_.counters;
      holds_.push_back(hold);
    }
  }

  latchkey::Resource resource() const {
    const Hold& hold = holds_.front();
    if (hold.kind == Kind::exclusive) return lock_name(hold.name);
    if (hold.kind == Kind::reader) return latchkey::Resource::shared(lock_name(hold.name));
    if (hold.kind == Kind::permit)
      return latchkey::Resource::permit(lock_name(hold.name), kPermits);
    std::vector<std::string> names;
    names.reserve(holds_.size());
    for (const Hold& part : holds_) names.push_back(lock_name(part.name));
    return latchkey::Resource::all(std::move(names));
  }

  /// The TTL, unless that is meant never to run out.
  Time scale() const { return std::min(workload_.ttl, 2000ms); }

  /// True about once in ten TTLs, however fast the machine is.
  bool rarely(Time& next) {
    if (now() < next) return false;
    return std::exchange(next, now() + random_.up_to(20 * scale())) != 0s;
  }

  /// A time that may outlast a lease.
  Time long_time() { return random_.up_to(scale() * 3 / 2); }

  latchkey::LockOptions lock_options() {
    latchkey::LockOptions options{
        .ttl = order_ != nullptr ? order_->lease.ttl : workload_.ttl,
        .fencing = workload_.fencing && holds_.front().kind != Kind::permit};
    const bool fixed = order_ != nullptr ? order_->lease.fixed : random_.one_in(3);
    if (fixed || workload_.without.watchdog) options.watchdog = false;
    if (workload_.without.replicas) options.replicas = 0;
    return options;
  }

  Answer try_for_lock(const latchkey::LockOptions& options) {
    Time wait = random_.one_in(2) ? 0ms : random_.up_to(workload_.timeout / 100);
    if (rarely(next_long_wait_)) wait = long_time();
    if (order_ != nullptr) wait = scale();
    try {
      lock_ = latchkey::Lock::try_acquire_for(client_, resource(), wait, options);
    } catch (const latchkey::Error& error) {
      if (refused_for(error, "allow_eviction")) return Answer::evicting;
      tolerate(error);
      return Answer::none;
    }
    return lock_.token().empty() ? Answer::busy : Answer::granted;
  }

  Answer acquire() {
    const Kind kind = holds_.front().kind;
    const latchkey::LockOptions options = lock_options();
    const Time asked = now();
    const Answer answer = try_for_lock(options);
    if (answer != Answer::granted) {
      if (rival_of_ != nullptr && answer != Answer::none) rival_of_->rival_asked = asked;
      return answer;
    }

    const Time from = now();
    for (Hold& hold : holds_) {
      hold.asked = asked;
      hold.from = hold.until = seen_valid_ = from;
      if (options.fencing) hold.fence = lock_.fence(lock_name(hold.name));
    }
    record_claim();
    for (const Hold& hold : holds_) shared_.name_asked.at(hold.name) = asked;
    shared_.kind_asked.at(static_cast<std::size_t>(kind)) = asked;
    state_.last_asked = asked;
    if (rival_of_ != nullptr) rival_of_->rival_asked = asked;
    ++shared_.acquisitions;
    return answer;
  }

  // It never asks held(): a pause can come after any such check, so only the fence may protect it.
  void work() {
    Hold& first = holds_.front();
    std::vector<std::optional<std::int64_t>> values;
    if (first.kind != Kind::permit) {
      for (Hold& hold : holds_) {
        values.push_back(database_.read(hold));
        hold.refused = !values.back();
      }
    }
    if (order_ != nullptr) {
      // A Redis lock that came by message is a long lease only from its first renewal. On other
      // stores `remaining()` may never get that high: a ZooKeeper session limits it.
      if (workload_.backend == Backend::redis) {
        const Time short_lease = std::min<Time>(1s, order_->lease.ttl / 2);
        hold_while([&] { return lock_ && lock_.remaining() <= short_lease; });
      }
      order_->state = Order::State::held;
      hold_while([this] { return !order_->to_release; });
    } else if (rarely(next_long_hold_)) {
      hold_while([until = now() + long_time()] { return now() < until; });
    }
    if (!writes(first.kind)) return std::this_thread::sleep_for(random_.up_to(400us));

    if (!first.refused && order_ == nullptr) park_if_wanted();
    for (std::size_t i = 0; i < holds_.size(); ++i) {
      if (const auto value = values[i]) holds_[i].refused = !database_.write(holds_[i], *value + 1);
    }
  }

  void park_if_wanted() {
    SharedState::Parking wanted = SharedState::Parking::wanted;
    if (!state_.parking.compare_exchange_strong(wanted, SharedState::Parking::taken)) return;
    state_.parked_name = holds_.front().name;
    state_.parking = SharedState::Parking::parked;
    hold_while([this] { return state_.parking == SharedState::Parking::parked; });
  }

  template <class Condition>
  void hold_while(Condition condition) {
    const bool by_hand = order_ == nullptr && random_.one_in(3);
    while (condition()) {
      std::this_thread::sleep_for(5ms);
      try {
        if (by_hand && lock_.remaining() < workload_.ttl / 2) {
          static_cast<void>(lock_.extend(workload_.ttl));
        }
      } catch (const latchkey::Error& error) {
        tolerate(error);
      }
      record_claim();
    }
  }

  /// The clock is read first, so that a pause in between can only understate the claim.
  Time claimed_until() {
    const Time time = now();
    const Millis left = lock_.remaining();
    if (left > 0ms) seen_valid_ = time;
    // remaining() rounds down.
    if (left <= 0ms && now() + 2ms < holds_.front().until) {
      for (Hold& hold : holds_) hold.told = seen_valid_;
    }
    if (left <= 0ms && order_ != nullptr) order_->lost = true;
    return std::max(holds_.front().until, left > 0ms ? time + left : Time{});
  }

  void record_claim() {
    // Rounding makes one deadline look like many.
    if (const Time until = claimed_until();
        until > holds_.front().until + 1ms || holds_.front().until == holds_.front().from) {
      record(until);
    }
  }

  // The journal comes first, or a kill in between would leave a claim on a lock that is free.
  void release() {
    const Time until = claimed_until();
    record(std::min(until, now()));
    lock_ = {};
  }

  void record(Time until) {
    for (Hold& hold : holds_) {
      hold.until = until;
      journal_.append(hold);
    }
  }

  Hold identity_;
  const latchkey::Client& client_;
  SharedState& shared_;
  const Workload& workload_;
  SharedState::Worker& state_;
  Journal journal_;
  Database database_;
  Random random_;
  std::vector<Hold> holds_;
  Order* order_ = nullptr;
  Order* rival_of_ = nullptr;
  latchkey::Lock lock_;
  Time seen_valid_{};
  Time next_long_wait_{};
  Time next_long_hold_{};
};

void break_lease(const latchkey::Client& client, const Workload& workload, Order& order) try {
  latchkey::BreakOptions options;
  if (workload.without.keep_out) options.keep_out = false;
  const std::string name = lock_name(order.lease.name);
  for (const auto& holder : latchkey::inspect(client, name).holders) {
    latchkey::break_lock(client, name, holder.token, options);
  }
  order.to_break = false;
} catch (const latchkey::Error& error) {
  tolerate(error);
}

void run_worker(const std::vector<std::string>& args) {
  const std::string& dir = args.at(0);
  const std::size_t index = std::stoul(args.at(1));
  Random random{std::stoull(args.at(2))};
  const auto shared = map_shared_state(dir);
  const latchkey::Client client = connect(shared->workload, {args.begin() + 3, args.end()});

  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (std::uint32_t thread = 0; thread < kThreads; ++thread) {
    // An exception ends the process with its message, and that fails the run.
    threads.emplace_back([&, thread, seed = random.seed()] {
      Contender{client, *shared, dir, {.worker = index, .thread = thread}, seed}.run();
    });
  }
  std::array<std::jthread, kMaxLongLeases> holders;
  for (; shared->phase == SharedState::Phase::work; std::this_thread::sleep_for(10ms)) {
    for (std::uint32_t i = 0; i < kMaxLongLeases; ++i) {
      Order& order = shared->orders.at(i);
      if (order.to_break && index == SharedState::kBreaker) {
        break_lease(client, shared->workload, order);
      }
      if (order.state != Order::State::placed || order.lease.worker != index) continue;
      order.state = Order::State::asking;
      holders.at(
          i) = std::jthread{[&, &order = order, thread = kThreads + i, seed = random.seed()] {
        Contender{client, *shared, dir, {.worker = index, .thread = thread}, seed}.carry_out(order);
      }};
    }
  }
  for (auto& thread : threads) thread.join();

  // The Client lives on, so that a lease that it wrongly keeps renewing is found.
  shared->workers.at(index).idle = true;
  while (shared->phase != SharedState::Phase::exit) std::this_thread::sleep_for(10ms);
}

}  // namespace
}  // namespace torture

int main(int argc, char** argv) {
  torture::run_worker({argv + 1, argv + argc});
}
