#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include <latchkey/detail/lock/acquisition.hpp>

#include "lock/store.hpp"

// Clients, a network and a store on one thread and a clock that jumps from event to event. The
// engines and state machines are the library's own. A seed fixes everything that happens.
namespace sim {

namespace detail = latchkey::detail;
using EventQueue = std::multimap<Time, std::function<void()>>;

inline constexpr Millis timeout{400};

/// What the network and the store do wrong. Chances are in percent.
struct Faults {
  Duration least_delay = Millis{1};  ///< Each way.
  Duration most_delay = Millis{1};
  int refused = 0;  ///< The request fails at once, and never runs.
  int lost_requests = 0;
  int lost_replies = 0;
  int late_requests = 0;  ///< The request runs after its sender has been told that it failed.
  int duplicates = 0;     ///< The request is answered, and runs again later.
  int lost_wakes = 0;
  std::string refused_key = {};        ///< Every acquire of it fails at once.
  bool queues = true;                  ///< False: waiters poll, and now and then need a new token.
  bool fails_silent_renewals = false;  ///< After `Renewal::timeout`, as etcd's back end does.
  bool keeps_tokens = false;           ///< A broken back end, which never asks for a new token.
  bool ignores_releases = false;       ///< A broken store, for showing that the checks can fail.
};

class World;

/// One acquisition, and the hold that comes of it.
struct Call {
  detail::AcquireArguments request;
  Time began{};
  Time ended = detail::never;
  int endings = 0;
  detail::Acquisition* running = nullptr;
  detail::LeasePtr lease;  ///< Until it is released.
  std::optional<detail::Fault> fault;
  bool granted = false;
  std::function<void()> then;  ///< Runs after the call has ended.

  std::optional<std::stop_token> loss;
  std::optional<detail::Result<bool>> released;
  Time deadline{};  ///< The lease's, when it was last seen held.
  bool seen_lost = false;
  bool broken = false;  ///< By `World::break_lock`.
  bool heard_busy = false;
  bool last_answer_granted = false;

  [[nodiscard]] bool busy() const { return endings == 1 && !granted && !fault; }
  [[nodiscard]] bool failed_with(latchkey::Errc code) const { return fault && fault->code == code; }
};

/// A client process.
class Node final : public detail::Scheduler, private detail::EventSink {
 public:
  explicit Node(World& world);

  [[nodiscard]] Time now() const noexcept override;
  detail::Engine& engine() { return engine_; }

  Call& acquire(std::vector<std::string> names, Duration wait, latchkey::LockOptions options = {});
  void cancel(Call& call);
  static void watch(Call& call);
  void release(Call& call);
  /// Ends the call without a release.
  void forget(Call& call);

  /// Runs `work` in this process after `delay`, or once a pause is over.
  void after(Duration delay, std::function<void()> work);
  void pause(Duration length);

  std::vector<latchkey::Event> events;
  std::list<Call> calls;

 private:
  friend class World;

  void report(latchkey::Event event) override { events.push_back(std::move(event)); }
  void announce_loss(std::stop_source source) override { source.request_stop(); }
  [[nodiscard]] Time next_step() const;
  void step();
  void require_by(Time bound, const char* what);

  World& world_;
  EventQueue inbox_;
  Time paused_until_{};
  const latchkey::ClientOptions options_;
  detail::Engine engine_{*this, *this, options_};
};

/// Runs the nodes, and after every step checks the rules that hold under any faults.
class World {
 public:
  explicit World(std::uint64_t seed = 0) : window{seed % 2 == 0 ? 16U : 4U}, random_{seed} {}
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  Node& add_node() { return nodes_.emplace_back(*this); }
  void after(Duration delay, std::function<void()> work) {
    events_.emplace(now + delay, std::move(work));
  }

  void run_for(Duration length);
  /// Runs until nothing is left to happen, and checks that every call and operation has ended.
  void run_out();

  /// From `least` to `most`. The standard distributions differ between libraries.
  int pick(int least, int most);
  bool chance(int percent) { return pick(0, 99) < percent; }
  Duration span(Duration least, Duration most);

  void require(bool condition, const char* rule);

  /// Takes a key from its holder, who can't know of that before it asks. With `keep_out`, a
  /// placeholder stays for that long.
  void break_lock(const std::string& key, Duration keep_out = {});

  Time now{std::chrono::hours{1}};
  const std::size_t window;  ///< Small, so that requests often wait for admission.
  Faults faults;
  Store store{now};
  // For the nodes that are added afterwards.
  latchkey::ClientOptions client_options{.timeout = timeout,
                                         .on_event = [](const latchkey::Event&) {}};
  /// If set, the nodes use another model in place of `store`, which may restart and fail over.
  std::function<std::unique_ptr<detail::Backend>(Node&)> make_link;
  /// Each rule that was broken, and when it first was.
  std::map<std::string, Millis> broken;
  /// How many requests of each kind were sent: "acquire", "renew", "release".
  std::map<std::string, int> requests;
  std::vector<detail::Renewal> renewals;
  int late_grants_after_breaks = 0;  ///< By a request whose call had had the key taken away.

 private:
  friend class Link;
  friend class Node;

  bool step(Time limit);
  void check();
  void check_hold(const Node& node, Call& call);

  std::mt19937_64 random_;
  EventQueue events_;
  std::vector<Call*> calls_;  // A call's index is its owner text.
  std::vector<std::pair<Node*, Call*>> holds_;
  std::set<std::pair<std::string, std::string>> taken_away_;  // Keys and tokens, while granted.
  std::int64_t last_ticket_ = 0;
  std::deque<Node> nodes_;
};

}  // namespace sim
