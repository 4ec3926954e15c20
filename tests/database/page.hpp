#pragma once

#include <cstdint>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "database/databases.hpp"
#include "support/files.hpp"
#include "support/gtest.hpp"

// The SQL of docs/recipes.md, and the engines that it is run on.
namespace database {

using Parameters = std::map<std::string, std::int64_t>;

/// Each SQL block, under the comment that is its first line.
inline std::map<std::string, std::string> blocks_of_the_page() {
  std::map<std::string, std::string> blocks;
  std::istringstream page{support::read_file(PAGE)};
  for (std::string line; std::getline(page, line);) {
    if (line != "```sql" || !std::getline(page, line)) continue;
    std::string& block = blocks[line.substr(3)];
    while (std::getline(page, line) && line != "```") block.append(line).append("\n");
  }
  return blocks;
}

inline std::vector<std::string> statements(const std::string& block, const Parameters& parameters) {
  std::string sql = blocks_of_the_page().at(block);
  for (std::size_t at = sql.find(':'); at != std::string::npos; at = sql.find(':', at)) {
    const std::size_t size = sql.find_first_of(" ,);\n", at) - at;
    sql.replace(at, size, std::to_string(parameters.at(sql.substr(at + 1, size - 1))));
  }
  std::vector<std::string> all;
  std::istringstream stream{sql};
  for (std::string each; std::getline(stream >> std::ws, each, ';');) all.push_back(each);
  return all;
}

inline auto all_engines() {
  return testing::Values(Engine::sqlite, Engine::mariadb, Engine::mariadb_found_rows,
                         Engine::postgres);
}

inline std::string engine_name(const testing::TestParamInfo<Engine>& engine) {
  if (engine.param == Engine::sqlite) return "SQLite";
  if (engine.param == Engine::postgres) return "PostgreSQL";
  return engine.param == Engine::mariadb ? "MariaDB" : "MariaDBFoundRows";
}

}  // namespace database
