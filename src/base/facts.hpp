#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace latchkey::detail {

/// What a server says about itself, by its own field names.
using Facts = std::map<std::string, std::string, std::less<>>;

/// Empty if there is none with that name.
inline std::string_view fact(const Facts& facts, std::string_view name) {
  const auto found = facts.find(name);
  return found != facts.end() ? found->second : std::string_view{};
}

}  // namespace latchkey::detail
