#include "cli/lock_table.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <tuple>

#include "cli/base.hpp"
#include "cli/duration.hpp"
#include "cli/json.hpp"
#include "cli/lock_report.hpp"
#include "cli/secrets.hpp"

namespace latchkey::cli {
namespace {

/// A longer name shifts only its own row.
constexpr std::size_t widest_name_column = 60;

std::size_t characters_in(std::string_view utf8) {
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
  return static_cast<std::size_t>(std::count_if(utf8.begin(), utf8.end(), starts_character));
}

Row table_row(std::string name, const std::string& kind, const std::string& held,
              const std::string& left, const std::string& waiters, const std::string& owner) {
  std::ostringstream rest;
  rest << "  " << std::left << std::setw(11) << kind << std::right << ' ' << std::setw(9) << held
       << ' ' << std::setw(9) << left << ' ' << std::setw(8) << waiters << "  " << owner << '\n';
  return {std::move(name), rest.str()};
}

}  // namespace

Row Row::heading() {
  return table_row("NAME", "KIND", "HELD", "LEFT", "WAITERS", "OWNER");
}

Row Row::of(const ListedLock& lock, bool json) {
  const LockInfo& info = lock.info;
  if (json) return {{}, json_line(lock_as_json(lock.name, info))};
  const auto time = [](const auto& length) { return length ? format_duration(*length) : "-"; };
  const bool known = info.unknown.empty();
  std::string kind = kind_name(info.kind);
  if (info.kind == LockInfo::Kind::permits) {
    kind += ' ' + (known ? std::to_string(info.holder_count) : "?") + '/' +
            std::to_string(info.permits);
  }
  return table_row(printable(without_password(lock.name)), kind, time(info.held),
                   time(info.remaining), known ? std::to_string(info.waiters) : "?",
                   info.holders.empty() ? "?" : holder_names(info));
}

std::string Row::text(std::size_t width) const {
  if (name.empty()) return rest;
  return name + std::string(width - std::min(width, characters_in(name)), ' ') + rest;
}

bool Ranking::Rank::operator<(const Rank& other) const {
  return std::tie(other.waiters, other.held, name) < std::tie(waiters, held, other.name);
}

void Ranking::add(const ListedLock& lock) {
  if (names_.contains(lock.name)) return;  // A scan may give a key twice.
  ++found_;
  Rank rank{lock.info.waiters, lock.info.held.value_or(std::chrono::milliseconds{}), lock.name};
  if (rows_.size() == limit_) {
    const auto last = std::prev(rows_.end());
    if (last->first < rank) return;
    names_.erase(last->first.name);
    rows_.erase(last);
  }
  const auto added = rows_.emplace(std::move(rank), Row::of(lock, json_)).first;
  names_.insert(added->first.name);
}

std::string Ranking::text() const {
  const Row heading = Row::heading();
  std::size_t width = heading.name.size();
  for (const auto& [rank, row] : rows_) {
    width = std::max(width, std::min(characters_in(row.name), widest_name_column));
  }
  std::string text = json_ || rows_.empty() ? "" : heading.text(width);
  for (const auto& [rank, row] : rows_) text += row.text(width);
  return text;
}

}  // namespace latchkey::cli
