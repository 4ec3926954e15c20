#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "torture/history.hpp"
#include "torture/workload.hpp"

namespace torture {

enum class Rule {
  /// But for a Hazard, a writer is valid alone, and so are at most kPermits permits.
  exclusion,
  /// With fencing, every write that the database accepted counts.
  no_lost_update,
  /// Fences rise from holder to holder, and readers who hold together share one.
  fence_order,
  /// No HealthyLock is lost.
  retention,
  /// After the faults, every name is granted again, and so is every worker.
  recovery,
  /// No key outlasts its TTL.
  expiry,
  /// The run had faults, writes and every kind of lock.
  activity,
};

struct Violation {
  Rule rule;
  std::string text;
};
std::ostream& operator<<(std::ostream& stream, const Violation& violation);

struct Report {
  std::vector<Violation> violations;
  /// By Kind.
  std::array<std::size_t, kKinds> acquisitions{};
  /// Holds that began beside a rival as a Hazard predicts.
  std::size_t excused_overlaps = 0;
  /// Each is a violation too.
  std::size_t healthy_locks_lost = 0;
  /// Holds whose fence the database turned away.
  std::size_t refused = 0;
  /// Violations only with fencing.
  std::int64_t lost_updates = 0;
  /// How long after the faults the last name or worker was granted again.
  Time recovery{};
};

/// How soon a holder hears that the store has lost its lock.
inline constexpr Millis kNotice{1000};

/// For how long after it happened docs/guarantees.md lets a hazard go on making two holders.
Time window(Hazard::Cause cause);

/// Judges a history. It knows neither the library nor the stores.
Report check(const History& history, const Workload& workload);

}  // namespace torture
