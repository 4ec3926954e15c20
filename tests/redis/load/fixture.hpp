#pragma once

#include <algorithm>

#include "redis/waiting/fixture.hpp"
#include "redis/wire/keys.hpp"
#include "support/request_log.hpp"

namespace waiting {

inline std::string side_key_of(const std::string& kind, const std::string& name = "job") {
  namespace redis = latchkey::detail::redis;
  return redis::side_key("", redis::slot_of(name), kind, name);
}

inline std::vector<std::string> numbers(std::size_t count, const std::string& prefix = "") {
  std::vector<std::string> names;
  while (names.size() < count) names.push_back(prefix + std::to_string(1000 + names.size()));
  return names;
}

inline std::size_t count_scripts(const std::vector<std::string>& names) {
  return static_cast<std::size_t>(std::count_if(
      names.begin(), names.end(), [](const auto& name) { return name.starts_with("EVAL"); }));
}

}  // namespace waiting
