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
#include "cli/base.hpp"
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
        timeout_{admin::timeout_of(store_.client)} {}

  int examine() {
    if (const auto failure = time_round_trip()) {
      const auto& [error, reason] = *failure;
      if (reason == admin::Reason::replica) return fail_replica(message_of(error));
      // An ACL may allow locks and not PING.
      const bool by_acl =
          reason == admin::Reason::command_denied || reason == admin::Reason::key_denied;
      if (!by_acl) return explain(error);
      tell({Level::warn, "round trip", "not measured: " + message_of(error)});
    }
    if (try_locking()) {
      try_fencing();
      try_waiting();
    }
    tell_what_is_unprotected();
    judge_nodes(admin::describe_nodes(store_.client));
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

  void tell(const Finding& finding) {
    print(json_ ? finding_as_json(finding) : finding_as_text(finding));
    failed_ = failed_ || finding.level == Level::fail;
  }

  /// After a ping has failed. If any node answers, the findings say why; otherwise the error does.
  int explain(const Error& error) {
    if (error.code() != Errc::unavailable && error.code() != Errc::refused) throw Error{error};
    const auto result = admin::describe_nodes(store_.client);
    const auto* nodes = std::get_if<admin::NodeReports>(&result);
    const auto answers = [](const admin::NodeReport& node) { return !node.fault; };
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
          {admin::address_of(store_.client)}});
    return exit_code::no;
  }

  std::optional<admin::PingFailure> time_round_trip() {
    // The first ping connects, which is not to be timed.
    if (auto failure = admin::try_ping(store_.client)) return failure;
    std::array<Duration, 5> times{};
    for (Duration& time : times) {
      const Time start = Clock::now();
      if (auto failure = admin::try_ping(store_.client)) return failure;
      time = Clock::now() - start;
    }
    std::sort(times.begin(), times.end());
    const std::chrono::duration<double, std::milli> median = times[times.size() / 2];
    const bool slow = median > 20ms;
    const char* advice = store_.kind == Store::Kind::redlock
                             ? "; a node is far away, or down"
                             : "; use a nearer server, or long TTLs and few locks";
    std::ostringstream text;
    text << std::fixed << std::setprecision(2) << median.count() << " ms to "
         << admin::address_of(store_.client) << ": taking a lock costs at least that, and so does "
         << "releasing it" << (slow ? advice : "");
    tell({slow ? Level::warn : Level::ok, "round trip", text.str()});
    return std::nullopt;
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
      admin::deliver_events(store_.client);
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
    const Time limit = Clock::now() + timeout_;
    bool queued = false;
    while (waiter.wait_for(10ms) == std::future_status::timeout) {
      queued = inspect(store_.client, name_).waiters > 0;
      const bool has_queue = store_.kind != Store::Kind::redlock && why_polling().empty();
      if (queued || !has_queue || Clock::now() >= limit) break;
    }
    holder.release();
    const Lock granted = waiter.get();
    expect(granted.held(), "the waiter did not get the lock after its release");
    return queued;
  }

  void tell_what_is_unprotected() {
    admin::deliver_events(store_.client);
    const std::lock_guard guard{mutex_};
    for (const std::string& message : unprotected_) tell({Level::warn, "protection", message});
  }

  /// Only after a connection, which may raise the default TTL.
  [[nodiscard]] Settings settings() const {
    const Client& client = store_.client;
    const admin::Denials denied = admin::denials_of(client);
    return {.ttl = ttl_.value_or(admin::default_ttl_of(client)),
            .restart_grace = denied.restart_grace ? 0ms : admin::restart_grace_of(client),
            .allow_eviction = admin::options_of(client).allow_eviction,
            .wait_denied = denied.confirmation};
  }

  void judge_nodes(const Result<admin::NodeReports>& result) {
    if (const auto* fault = std::get_if<admin::Fault>(&result)) {
      const bool on_redis =
          store_.kind == Store::Kind::redis || store_.kind == Store::Kind::redlock;
      const std::string unknown =
          on_redis ? "eviction, persistence and replication are unknown: " : "not checked: ";
      return tell({Level::warn, "settings", unknown + fault->cause});
    }
    const Findings findings = judge(store_.kind, std::get<admin::NodeReports>(result), settings());
    for (const Finding& finding : findings.list()) tell(finding);
  }

  const bool json_;
  const std::optional<Millis> ttl_;
  std::mutex mutex_;
  std::string why_polling_;
  std::set<std::string> unprotected_;
  const Store store_;
  const Duration timeout_;
  // Each slot has a fence counter that never expires, so the tag keeps all runs in one slot.
  const std::string name_ = "latchkey-doctor-{doctor}-" + random_uuid();
  bool failed_ = false;
};

}  // namespace

int doctor(const Arguments& arguments) {
  return Doctor{arguments}.examine();
}

}  // namespace latchkey::cli
