#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "torture/checker.hpp"
#include "torture/store.hpp"

namespace torture {

struct Scenario {
  std::string name;
  std::unique_ptr<Store> (*start)();
  Workload workload = {};
};

/// Every scenario whose back end is built.
const std::vector<Scenario>& scenarios();
/// Throws, naming the choices, if there is none of that name.
const Scenario& scenario_named(const std::string& name);

/// The store's faults and the workers', or `only` the one of that name.
Faults faults_of(Store& store, const std::string& only = {});

/// The least that a run does. In any case each of the scenario's faults is injected once.
struct Quota {
  std::size_t faults = 0;
  std::size_t acquisitions = 0;
};

struct RunOptions {
  std::uint64_t seed = 0;
  Quota quota = {};
  /// Inject only the fault of this name.
  std::string only = {};
};

/// Injects the faults in shuffled rounds, lets the system recover, and returns what happened. The
/// seed fixes the order, victims and lengths of the faults, but not how processes interleave.
/// Throws if a worker dies by itself, or locks stop being granted.
History run(const Scenario& scenario, const RunOptions& options);

/// The first violations and the faults of the run, for whoever has to find the cause.
std::string explain(const Report& report, const History& history);

}  // namespace torture
