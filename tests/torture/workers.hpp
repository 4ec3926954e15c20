#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/process.hpp"
#include "torture/database.hpp"
#include "torture/random.hpp"
#include "torture/shared_state.hpp"

namespace torture {

/// For each worker, the URLs that it connects to.
using Routes = std::array<std::vector<std::string>, kWorkers>;

inline Routes same_route(const std::string& url) {
  Routes routes;
  routes.fill({url});
  return routes;
}

/// The worker processes and their database. Every wait throws, with the worker's output, if one has
/// ended by itself.
class Workers {
 public:
  Workers(const Workload& workload, Routes routes, std::uint64_t seed);

  /// Keeps the worker's next writer between its read and its write, and returns the name it holds.
  std::size_t park(std::size_t worker);
  void unpark(std::size_t worker);

  /// Returns once each lease is held, or refused if it `may_be_refused`. Their
  /// holders stay between their read and their write, and the other workers try for their locks.
  void hold(const LongLeases& leases);
  bool has_long_lease(std::size_t worker) const;
  /// Until the store has answered a rival of each long lease, who asked after this call.
  void wait_for_rivals();
  /// Returns once every holder of a long lease has heard that it was broken.
  void break_long_leases();
  /// Until every holder of a long lease has heard that it is lost.
  void wait_for_losses();
  void release_long_leases();

  /// SIGSTOP, at any point outside a database transaction.
  void pause(std::size_t worker);
  void resume(std::size_t worker);
  /// SIGKILL, at any point, and starts another in its place.
  void replace(std::size_t worker);

  std::size_t acquisitions() const { return shared_->acquisitions; }
  void wait_for_acquisitions(std::size_t total);
  void wait_for_write(std::size_t name);
  /// Until the worker has a grant that it asked for after this call.
  void wait_for_grant(std::size_t worker);
  /// Until each name, kind and worker has had a grant that was asked for after `time`, or the wait
  /// times out: that is for the checker to judge.
  void wait_for_recovery(Time time);

  /// Returns once no worker holds or wants a lock. Their clients stay alive.
  void stop_locking();
  /// After stop_locking(): ends the workers, and adds their holds and the counters to the history.
  void finish(History& history);

 private:
  support::Process start(std::size_t worker);
  bool eventually(const std::function<bool()>& condition);
  void wait_until(const std::string& what, const std::function<bool()>& condition);

  Routes routes_;
  Random random_;
  support::TempDir dir_;
  std::shared_ptr<SharedState> shared_ = map_shared_state(dir_.path());
  Database database_{dir_.path()};
  std::vector<support::Process> processes_;
  /// Those in use.
  std::span<SharedState::Order> orders_;
};

}  // namespace torture
