#include <algorithm>
#include <array>
#include <future>
#include <iomanip>
#include <mutex>
#include <set>
#include <sstream>

#include <latchkey/inspect.hpp>
#include <latchkey/lock.hpp>
#include "admin/admin.hpp"

#include "cli/actions.hpp"
#include "cli/findings.hpp"
#include "cli/json.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;

/// "warn  eviction     10.0.0.1:7000, 10.0.0.2:7000: ..."
std::string finding_as_text(const Finding& finding) {
  constexpr std::array levels{"ok", "warn", "FAIL"};
  std::ostringstream line;
  line << std::left << std::setw(6) << levels.at(static_cast<std::size_t>(finding.level))
       << std::setw(13) << finding.topic;
  if (finding.level == Finding::Level::ok && finding.nodes.size() > 3) {
    line << finding.nodes.size() << " nodes: ";
  } else {
    for (const std::string& node : finding.nodes) {
      line << node << (&node == &finding.nodes.back() ? ": " : ", ");
    }
  }
  line << finding.text << '\n';
  return line.str();
}

std::string finding_as_json(const Finding& finding) {
  constexpr std::array levels{"ok", "warn", "fail"};
  return json_line({{"level", levels.at(static_cast<std::size_t>(finding.level))},
                    {"check", finding.topic},
                    {"nodes", finding.nodes},
                    {"message", finding.text}});
}

class Doctor {
 public:
  explicit Doctor(const Arguments& arguments)
      : json_{arguments.json},
        ttl_{arguments.lock.options.ttl},
        store_{open_store(listening(arguments.store))},
        timeout_{detail::timeout_of(store_.client)} {}

  int examine() {
    try {
      store_.client.ping();  // It connects, which is not to be timed.
      time_round_trip();
    } catch (const Error& error) {
      const std::string message = message_of(error);
      if (error.cause().find("it is a replica") != std::string::npos) return fail_replica(message);
      // An ACL may allow locks and not PING.
      if (error.cause().find("NOPERM") == std::string::npos) return explain(error);
      tell({Level::warn, "round trip", "not measured: " + message});
    }
    if (try_locking()) {
      try_fencing();
      try_waiting();
    }
    tell_what_is_unprotected();
    judge_nodes(detail::describe_nodes(store_.client));
    return failed_ ? exit_code::no : 0;
  }

 private:
  using Level = Finding::Level;

  StoreArguments listening(StoreArguments arguments) {
    // The findings say what the other warnings would.
    arguments.client.on_event = [this](const Event& event) {
      const std::lock_guard guard{mutex_};
      if (event.kind == Event::Kind::polling) why_polling_ = event.message;
      if (event.kind == Event::Kind::unprotected || event.kind == Event::Kind::replica_lagging) {
        unprotected_.insert(event.message);
      }
    };
    return arguments;
  }

  /// Empty unless the client has said that its waiters poll.
  std::string why_polling() {
    const std::lock_guard guard{mutex_};
    return why_polling_;
  }

  void tell(Finding finding) {
    finding.text = censored(std::move(finding.text));
    print(json_ ? finding_as_json(finding) : finding_as_text(finding));
    failed_ = failed_ || finding.level == Level::fail;
  }

  /// After a ping has failed. If any node answers, the findings say why; otherwise the error does.
  int explain(const Error& error) {
    if (error.code() != Errc::unavailable && error.code() != Errc::refused) throw Error{error};
    const auto result = detail::describe_nodes(store_.client);
    const auto* nodes = std::get_if<detail::NodeReports>(&result);
    const auto answers = [](const detail::NodeReport& node) { return !node.fault; };
    if (nodes == nullptr || std::none_of(nodes->begin(), nodes->end(), answers)) throw Error{error};
    tell({Level::fail, "round trip", message_of(error)});
    judge_nodes(result);
    return exit_code::no;
  }

  /// A client sends nothing to a replica, so nothing else can be examined.
  int fail_replica(const std::string& message) {
    tell({Level::fail, "locking", "locks don't work: " + message});
    tell({Level::fail,
          "replication",
          "this is a replica, which grants no locks; name the primary",
          {detail::address_of(store_.client)}});
    return exit_code::no;
  }

  void time_round_trip() {
    std::array<detail::Duration, 5> times{};
    for (detail::Duration& time : times) {
      const detail::Time start = detail::Clock::now();
      store_.client.ping();
      time = detail::Clock::now() - start;
    }
    std::sort(times.begin(), times.end());
    const std::chrono::duration<double, std::milli> median = times[times.size() / 2];
    const bool slow = median > 20ms;
    const char* advice = store_.kind == Store::Kind::redlock
                             ? "; a node is far away, or down"
                             : "; use a nearer server, or long TTLs and few locks";
    std::ostringstream text;
    text << std::fixed << std::setprecision(2) << median.count() << " ms to "
         << detail::address_of(store_.client) << ": taking a lock costs at least that, and so does "
         << "releasing it" << (slow ? advice : "");
    tell({slow ? Level::warn : Level::ok, "round trip", text.str()});
  }

  [[nodiscard]] Lock take(bool fencing) const {
    Lock lock = Lock::try_acquire(store_.client, name_, {.fencing = fencing, .owner = "doctor"});
    expect(lock.held(), "a name that nobody uses was busy");
    return lock;
  }

  static void expect(bool condition, const char* otherwise) {
    if (!condition) throw Error{Errc::refused, otherwise};
  }

  bool try_locking() {
    try {
      Lock lock = take(false);
      expect(lock.extend(std::chrono::seconds{30}), "a new lock was gone at its renewal");
      expect(lock.release() == ReleaseResult::released, "a release was not confirmed");
    } catch (const Error& error) {
      const bool denied = error.code() == Errc::denied;
      tell({Level::fail, "locking",
            "locks don't work: " + message_of(error) +
                (denied ? "; if this user is limited to some keys, give their --prefix" : "")});
      return false;
    }
    tell({Level::ok, "locking", "a lock was taken, renewed and released"});
    return true;
  }

  void try_fencing() {
    try {
      const auto next_fence = [this] {
        const Lock lock = take(true);
        return lock.fence();
      };
      const std::int64_t first = next_fence();
      if (next_fence() <= first) {
        return tell({Level::fail, "fencing", "the fence did not rise, so it protects nothing"});
      }
      tell({Level::ok, "fencing", "fences rise, so a resource can refuse a stale holder's write"});
    } catch (const Error& error) {
      const char* needs = store_.kind == Store::Kind::redis
                              ? "; a fence needs its counter's key, and TIME in scripts; without "
                                "those, give run --no-fence"
                              : "";
      tell({Level::warn, "fencing",
            "no fences, so nothing stops a paused holder's late write: " + message_of(error) +
                needs});
    }
  }

  void try_waiting() {
    try {
      const bool queued = hand_over();
      // The warning may be on its way to a callback thread.
      detail::deliver_events(store_.client);
      if (const std::string why = why_polling(); !why.empty()) {
        return tell({Level::warn, "waiting", why});
      }
      if (queued) {
        return tell({Level::ok, "waiting", "waiters queue, and get the lock in order of arrival"});
      }
      tell({Level::warn, "waiting", "waiters poll, so they are slower and can be overtaken"});
    } catch (const Error& error) {
      tell({Level::fail, "waiting", "a wait for a lock doesn't work: " + message_of(error)});
    }
  }

  /// Passes a lock to a waiter. True if that was seen in the queue first.
  bool hand_over() {
    Lock holder = take(false);
    auto waiter = std::async(std::launch::async, [this] {
      return Lock::try_acquire_for(store_.client, name_, 3 * timeout_);
    });
    const detail::Time limit = detail::Clock::now() + timeout_;
    bool queued = false;
    while (waiter.wait_for(10ms) == std::future_status::timeout) {
      queued = inspect(store_.client, name_).waiters > 0;
      const bool has_queue = store_.kind != Store::Kind::redlock && why_polling().empty();
      if (queued || !has_queue || detail::Clock::now() >= limit) break;
    }
    holder.release();
    const Lock granted = waiter.get();
    expect(granted.held(), "the waiter did not get the lock after its release");
    return queued;
  }

  void tell_what_is_unprotected() {
    detail::deliver_events(store_.client);
    const std::lock_guard guard{mutex_};
    for (const std::string& message : unprotected_) {
      tell({Level::warn, "protection", message});
      wait_denied_ |= message.find("no confirmation by replicas") != std::string::npos;
      grace_denied_ |= message.find("no restart grace") != std::string::npos;
    }
  }

  /// Only after a connection, which may raise the default TTL.
  [[nodiscard]] Settings settings() const {
    detail::ClientState& state = *detail::Access::state(store_.client);
    return {.ttl = ttl_.value_or(state.backend().default_ttl()),
            .restart_grace = grace_denied_ ? 0ms : detail::restart_grace_of(state.options()),
            .allow_eviction = state.options().allow_eviction,
            .wait_denied = wait_denied_};
  }

  void judge_nodes(const detail::Result<detail::NodeReports>& result) {
    if (const auto* fault = std::get_if<detail::Fault>(&result)) {
      const bool on_redis =
          store_.kind == Store::Kind::redis || store_.kind == Store::Kind::redlock;
      const std::string unknown =
          on_redis ? "eviction, persistence and replication are unknown: " : "not checked: ";
      return tell({Level::warn, "settings", unknown + fault->cause});
    }
    const Findings findings = judge(store_.kind, std::get<detail::NodeReports>(result), settings());
    for (const Finding& finding : findings.list()) tell(finding);
  }

  const bool json_;
  const std::optional<detail::Millis> ttl_;
  std::mutex mutex_;
  std::string why_polling_;
  std::set<std::string> unprotected_;
  const Store store_;
  const detail::Duration timeout_;
  // Each slot has a fence counter that never expires, so the tag keeps all runs in one slot.
  const std::string name_ = "latchkey-doctor-{doctor}-" + detail::random_uuid();
  bool wait_denied_ = false;
  bool grace_denied_ = false;
  bool failed_ = false;
};

}  // namespace

int doctor(const Arguments& arguments) {
  return Doctor{arguments}.examine();
}

}  // namespace latchkey::cli
