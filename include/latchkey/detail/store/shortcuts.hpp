#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include <latchkey/detail/lock/backend.hpp>
#include <latchkey/detail/store/values.hpp>
#include <latchkey/run_once_result.hpp>

// The recipes are built on plain locks, at a request for each step. A store that runs scripts may
// offer to do their commonest case in the request that takes the lock. The fields of each
// may be read once the acquisition has returned.
namespace latchkey::detail {

/// A job's keys, as PeriodKeys has them, and its Schedule.
struct RunPlan {
  std::string marker;
  std::string record;
  std::string unfinished;
  std::string starting;
  Millis period{};
  Millis tolerance{};
  Millis record_life{};
  Millis wall_clock{};
};

/// Grants the job's lock only if a run is due, and then does all that `PeriodLock::keep` would.
struct RunStart : CustomAcquire {
  std::atomic<RunOnceResult> skipped = RunOnceResult::running;  ///< If it said busy.
  /// If granted: the keys that it has set, and when their TTLs began at the earliest.
  ClaimPtr marker;
  ClaimPtr record;
  ClaimPtr unfinished;
  Time sent{};
  /// Until the caller sets this, releasing the lock gives the period back.
  std::atomic<bool> kept = false;
};

/// Grants a builder's lock only if the entry is missing, and then counts the build.
struct BuildStart : CustomAcquire {
  BuildMark mark;
};

class Shortcuts {
 public:
  // Neither sends anything yet. Callable from any thread.
  virtual std::shared_ptr<RunStart> start_run(RunPlan plan) = 0;
  virtual std::shared_ptr<BuildStart> start_build(std::string key) = 0;

 protected:
  ~Shortcuts() = default;
};

}  // namespace latchkey::detail
