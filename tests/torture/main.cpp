// Runs one scenario, and prints a row of the table that scripts/torture makes.
#include <charconv>
#include <iostream>
#include <stdexcept>

#include "torture/scenario.hpp"

namespace {

constexpr const char* kUsage =
    "Usage: torture SCENARIO SEED FAULTS ACQUISITIONS [--only FAULT]\n"
    "With an even seed, the clients use background_release.\n";

std::size_t whole_number(const std::string& text, const std::string& what) {
  std::size_t number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end) {
    throw std::invalid_argument(what + " must be a whole number");
  }
  return number;
}

bool passes(const torture::Scenario& scenario, const torture::RunOptions& options) {
  const torture::History history = torture::run(scenario, options);
  const torture::Report report = torture::check(history, scenario.workload);
  std::cout << scenario.name;
  for (const std::size_t count : report.acquisitions) std::cout << ' ' << count;
  std::cout << ' ' << history.faults.size() << ' ' << history.healthy_locks.size() << ' '
            << report.healthy_locks_lost << ' ' << report.excused_overlaps << ' ' << report.refused
            << ' ' << report.lost_updates << ' ' << report.violations.size() << ' '
            << std::chrono::ceil<torture::Millis>(report.recovery).count() << '\n';
  if (!report.violations.empty()) std::cerr << torture::explain(report, history);
  return report.violations.empty();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args{argv + 1, argv + argc};
  if (args.size() != 4 && (args.size() != 6 || args[4] != "--only")) {
    std::cerr << kUsage;
    return 2;
  }
  torture::Scenario scenario = torture::scenario_named(args[0]);
  torture::RunOptions options{
      .seed = whole_number(args[1], "SEED"),
      .quota = {whole_number(args[2], "FAULTS"), whole_number(args[3], "ACQUISITIONS")}};
  scenario.workload.background_release = options.seed % 2 == 0;
  if (args.size() == 6) options.only = args[5];
  return passes(scenario, options) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
