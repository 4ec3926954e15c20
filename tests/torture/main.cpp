// Runs one scenario, and prints a row of the table that scripts/torture makes.
#include <charconv>
#include <iostream>
#include <stdexcept>

#include "torture/scenario.hpp"

namespace {

std::size_t whole_number(const std::string& text, const std::string& what) {
  std::size_t number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end) {
    throw std::invalid_argument(what + " must be a whole number");
  }
  return number;
}

bool passes(const torture::Scenario& scenario, std::uint64_t seed, torture::Quota quota) {
  const torture::History history = torture::run(scenario, seed, quota);
  const torture::Verdict verdict = torture::check(history, scenario.workload);
  std::cout << scenario.name;
  for (const std::size_t count : verdict.acquisitions) std::cout << ' ' << count;
  std::cout << ' ' << history.strikes.size() << ' ' << verdict.excused_overlaps << ' '
            << verdict.refused << ' ' << verdict.lost_updates << ' ' << verdict.violations.size()
            << ' ' << std::chrono::ceil<torture::Millis>(verdict.recovery).count() << '\n';
  if (!verdict.violations.empty()) std::cerr << torture::explain(verdict, history);
  return verdict.violations.empty();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args{argv + 1, argv + argc};
  if (args.size() != 4) {
    std::cerr << "Usage: torture SCENARIO SEED FAULTS ACQUISITIONS\n";
    return 2;
  }
  try {
    const torture::Quota quota{whole_number(args[2], "FAULTS"),
                               whole_number(args[3], "ACQUISITIONS")};
    return passes(torture::scenario_named(args[0]), whole_number(args[1], "SEED"), quota) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
