#include "cli/typed.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>

#include "cli/base.hpp"
#include "cli/report.hpp"

namespace latchkey::cli {
namespace {

/// No-break, narrow no-break and zero-width spaces, the word joiner, the direction marks and the
/// soft hyphen.
constexpr std::array<std::string_view, 8> invisible{byte_order_mark, "\u00A0", "\u202F", "\u200B",
                                                    "\u2060",        "\u200E", "\u200F", "\u00AD"};
constexpr std::array<std::string_view, 7> blanks{" ", "\t", "\r", "\n", "\v", "\f", "\u3000"};

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_quoted(std::string_view text) {
  const auto between = [text](std::string_view open, std::string_view close) {
    return text.size() > open.size() && text.starts_with(open) && text.ends_with(close);
  };
  return between("\"", "\"") || between("'", "'") || between("\u201C", "\u201D") ||
         between("\u2018", "\u2019");
}

/// `printable` lengthens only these, and a backslash.
bool has_unprintable(std::string_view text) {
  const auto backslashes = static_cast<std::size_t>(std::count(text.begin(), text.end(), '\\'));
  return printable(text, text.size()).size() != text.size() + backslashes;
}

}  // namespace

std::string clean(std::string_view text) {
  const auto strip = [&text](std::string_view part) {
    if (text.starts_with(part)) text.remove_prefix(part.size());
    if (text.ends_with(part)) text.remove_suffix(part.size());
  };
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    std::for_each(invisible.begin(), invisible.end(), strip);
    std::for_each(blanks.begin(), blanks.end(), strip);
  }
  return std::string{text};
}

std::string_view flaw_in(std::string_view text) {
  const auto inside = [text](std::string_view part) { return has(text, part); };
  if (inside("\r")) return "has a carriage return, as from a file with Windows line ends";
  if (inside("\n")) return "has a line end";
  if (inside(byte_order_mark)) return "has a byte order mark, as from the start of a file";
  if (has_unprintable(text)) return "has a control character, or is not UTF-8";
  if (std::any_of(invisible.begin(), invisible.end(), inside)) {
    return "has an invisible character or a no-break space";
  }
  if (clean(text) != text) return "begins or ends with a space";
  if (is_quoted(text)) return "has quotes around it that no shell has removed";
  if (text.starts_with("\u2013") || text.starts_with("\u2014") || text.starts_with("\u2212")) {
    return "begins with a long dash, where an option has - or --";
  }
  return {};
}

void refuse_flawed(std::string_view what, std::string_view text) {
  const std::string_view flaw = flaw_in(text);
  if (flaw.empty()) return;
  fail_usage(std::string{what} + ' ' + quote(text) + ' ' + std::string{flaw} +
             "; that would make it another lock, so take it out");
}

std::string variable(std::string_view name) {
  std::optional<std::string_view> value;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view entry = *each;
    const std::string_view key = entry.substr(0, entry.find('='));
    if (key.size() == entry.size() || clean(key) != name) continue;
    if (key != name) {
      fail_usage("the name of the variable " + std::string{name} + ' ' + std::string{flaw_in(key)});
    }
    if (!value) value = entry.substr(key.size() + 1);
  }
  return std::string{value.value_or("")};
}

}  // namespace latchkey::cli
