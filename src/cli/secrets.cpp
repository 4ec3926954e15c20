#include "cli/secrets.hpp"

#include "cli/base.hpp"
#include "cli/report.hpp"

namespace latchkey::cli {
namespace {

constexpr auto nowhere = std::string_view::npos;

}  // namespace

void refuse_if_secret(std::string_view word) {
  // A leading @, as in cron's @daily, has no password before it.
  const bool has_login = word.find('@', word.find_first_not_of(" \t@")) != nowhere;
  if (has_login || word.find("://") != nowhere || word.find('=') != nowhere ||
      without_password(std::string{word}) != word) {
    fail_usage(
        "an argument that may hold a password is out of place; a URL, with its password, goes "
        "after --url");
  }
}

std::string quote_argument(std::string_view word) {
  refuse_if_secret(word);
  return quote(word);
}

bool is_server_url(std::string_view word) {
  const std::size_t end = word.find("://");
  if (end == nowhere) return false;
  const std::string scheme = lower_case(word.substr(0, end));
  return scheme.starts_with("redis") || scheme.starts_with("valkey") ||
         scheme.starts_with("etcd") || scheme.starts_with("zk");
}

}  // namespace latchkey::cli
