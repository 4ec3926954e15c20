#pragma once

#include <string>
#include <string_view>

// What editors, web pages and environment files add to the text that people type.
namespace latchkey::cli {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Without spaces, line ends and invisible characters at its ends.
std::string clean(std::string_view text);

/// What is probably in `text` by accident, such as "has a line end". Empty if nothing is.
std::string_view flaw_in(std::string_view text);

/// Throws a usage Failure if a part of a key has a flaw. Cleaning it instead would silently change
/// the key under anyone who has it with the flaw. `what` reads like "NAME".
void refuse_flawed(std::string_view what, std::string_view text);

/// Empty if it is unset. Throws a usage Failure if it is set under a flawed name, as the first line
/// of a file with a byte order mark does.
std::string variable(std::string_view name);

}  // namespace latchkey::cli
