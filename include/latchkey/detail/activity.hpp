#pragma once

#include <string>
#include <vector>

#include <latchkey/detail/system.hpp>

namespace latchkey::detail {

/// A client's holds and waits at one moment. Each goes by its first name, as its events do.
struct Activity {
  struct Hold {
    std::string name;
    Duration age{};
  };

  std::vector<Hold> holds;
  std::vector<std::string> waits;
};

}  // namespace latchkey::detail
