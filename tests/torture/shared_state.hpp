#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

#include "torture/workload.hpp"

namespace torture {

/// Memory that the workers share with the process that runs them. It steers a run; the checker
/// never sees it.
struct SharedState {
  enum class Phase { work, idle, exit };
  /// A parked thread stays between its read and its write.
  enum class Parking { none, wanted, wanted_with_long_lease, taken, parked };

  struct Worker {
    std::atomic<Parking> parking;
    std::atomic<std::size_t> parked_name;
    /// Written before `parking` asks for it.
    LongLease long_lease;
    std::atomic<bool> idle;
    std::atomic<Time> last_asked;
  };

  Workload workload;
  std::atomic<Phase> phase;
  /// When the faults ended; zero until then.
  std::atomic<Time> faults_ended;
  std::atomic<std::size_t> acquisitions;
  /// Workers slow down once there have been this many.
  std::atomic<std::size_t> wanted;
  std::array<Worker, kWorkers> workers;
  /// Like a worker's `last_asked`: when a recent acquisition of each name and Kind was asked for.
  std::array<std::atomic<Time>, kMaxNames> name_asked;
  std::array<std::atomic<Time>, kKinds> kind_asked;
};

/// Maps the shared state in `dir`. A new one is all zeros.
std::shared_ptr<SharedState> map_shared_state(const std::string& dir);

}  // namespace torture
