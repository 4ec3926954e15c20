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
  enum class Parking { none, wanted, taken, parked };

  struct Worker {
    std::atomic<Parking> parking;
    std::atomic<std::size_t> parked_name;
    std::atomic<bool> idle;
    std::atomic<Time> last_asked;
  };

  /// A LongLease, for which its worker starts a thread.
  struct Order {
    enum class State { none, placed, asking, held, refused };

    std::atomic<State> state;
    /// Written before it is placed.
    LongLease lease;
    /// Set for kBreaker, which clears it when it has broken the lock.
    std::atomic<bool> to_break;
    std::atomic<bool> to_release;
    std::atomic<bool> lost;
    /// When another worker asked for the lock, in a call that the store has answered.
    std::atomic<Time> rival_asked;
  };
  static constexpr std::size_t kBreaker = 1;

  Workload workload;
  std::atomic<Phase> phase;
  /// When the faults ended; zero until then.
  std::atomic<Time> faults_ended;
  std::atomic<std::size_t> acquisitions;
  /// Workers slow down once there have been this many.
  std::atomic<std::size_t> wanted;
  std::array<Worker, kWorkers> workers;
  std::array<Order, kMaxLongLeases> orders;
  /// Like a worker's `last_asked`: when a recent acquisition of each name and Kind was asked for.
  std::array<std::atomic<Time>, kMaxNames> name_asked;
  std::array<std::atomic<Time>, kKinds> kind_asked;
};

/// Maps the shared state in `dir`. A new one is all zeros.
std::shared_ptr<SharedState> map_shared_state(const std::string& dir);

}  // namespace torture
