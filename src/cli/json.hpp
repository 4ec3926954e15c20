#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace latchkey::cli {

/// One line of ASCII, which is safe on a terminal too. Bytes that are not UTF-8 become U+FFFD.
inline std::string json_line(const nlohmann::ordered_json& object) {
  return object.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace latchkey::cli
