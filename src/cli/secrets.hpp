#pragma once

#include <string>
#include <string_view>

// A password in the wrong place on a command line must not reach a log or cron's mail.
namespace latchkey::cli {

/// Throws a usage Failure that repeats nothing, if `word` may hold a password.
void refuse_if_secret(std::string_view word);

/// `word` in quotes, for a usage error about it. Throws as `refuse_if_secret` does.
std::string quote_argument(std::string_view word);

/// Whether `word` has the scheme of a store's URL.
bool is_server_url(std::string_view word);

}  // namespace latchkey::cli
