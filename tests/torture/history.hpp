#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/socket.hpp"

namespace torture {

using Millis = std::chrono::milliseconds;
/// Since the machine started, so that all processes agree.
using Time = std::chrono::nanoseconds;
Time now();

/// `all` is one name of a Resource::all.
enum class Kind : std::uint8_t { exclusive, all, reader, permit };
inline constexpr std::size_t kKinds = 4;
const char* to_string(Kind kind);
inline bool writes(Kind kind) {
  return kind == Kind::exclusive || kind == Kind::all;
}

/// One name of one acquisition. The library claimed that it was valid in [from, until).
struct alignas(64) Hold {
  std::size_t worker = 0;
  std::size_t name = 0;
  Time asked{};
  Time from{};
  /// The latest end that remaining() gave, or the moment just before release() if that is earlier.
  Time until{};
  /// If remaining() fell to zero before `until`: when it was last seen above. The work goes on.
  Time told = Time::max();
  std::int64_t fence = 0;
  std::uint32_t thread = 0;
  Kind kind = Kind::exclusive;
  /// False for the further names of a Resource::all.
  bool first = true;
  /// The database turned its fence away.
  bool refused = false;
};

struct Span {
  Time from{};
  Time until{};
};

struct InjectedFault {
  std::string fault;
  Span span = {};
};

/// A fault for which docs/guarantees.md predicts two holders.
struct Hazard {
  enum class Cause {
    /// A flush, an eviction, or a server's clock that steps forward.
    data_loss,
    /// The old server lives on.
    host_name_move,
    stalled_etcd_leader_wakes,
  };

  Cause cause = Cause::data_loss;
  /// When it happened.
  Span span = {};
  /// When the server that could do harm no longer could.
  Time repaired = Time::max();
};

/// A watchdog lock that was held when the span began, and whose holder the fault left alone.
struct HealthyLock {
  std::size_t worker = 0;
  std::size_t name = 0;
  Span span = {};
};

/// A counter in the database. Each accepted write meant to add one to its value.
struct Row {
  std::int64_t value = 0;
  std::int64_t writes = 0;
};

/// A key that was seen in the store.
struct Key {
  std::string name;
  /// None: it has no expiry.
  std::optional<Millis> left = {};
  /// The longest expiry that the library may give it.
  Millis limit{};
};

/// Everything that the checker knows of a run.
struct History {
  std::vector<Hold> holds = {};
  std::vector<InjectedFault> faults = {};
  std::vector<Hazard> hazards = {};
  std::vector<HealthyLock> healthy_locks = {};
  /// When the last fault had ended.
  Time faults_ended{};
  /// By name, at the end.
  std::vector<Row> rows = {};
  std::vector<Key> keys = {};
  /// Locks that stayed in the store although every worker was idle.
  std::vector<Key> leftovers = {};
};

/// The file to which all workers append their holds. An entry is whole or absent after SIGKILL, and
/// replaces earlier entries for the same hold. Thread-safe.
class Journal {
 public:
  explicit Journal(const std::string& dir);

  void append(const Hold& hold) const;
  std::vector<Hold> read() const;

 private:
  support::Fd file_;
};

}  // namespace torture
