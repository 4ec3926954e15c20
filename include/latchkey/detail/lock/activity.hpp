#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/system.hpp>

namespace latchkey::detail {

/// Some of a client's holds and waits. Each goes by its first name, as its events do.
struct Activity {
  struct Hold {
    std::string name;
    Duration age{};
  };

  void add_hold(std::string_view name, Duration age) {
    holds.push_back({std::string{name}, age});
    name_bytes += name.size();
  }
  void add_wait(std::string_view name) {
    waits.emplace_back(name);
    name_bytes += name.size();
  }

  std::vector<Hold> holds;
  std::vector<std::string> waits;
  std::size_t name_bytes = 0;
};

}  // namespace latchkey::detail
