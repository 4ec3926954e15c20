#include "cli/password_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "cli/base.hpp"
#include "cli/report.hpp"
#include "cli/typed.hpp"

namespace latchkey::cli {
namespace {

/// The messages leave the path out: it may be the password, typed in its place.
std::string read_password(const std::string& path, const std::string& source) {
  const auto require = [&source](bool condition, const std::string& why) {
    if (!condition) fail_usage("the file that " + source + " names " + why);
  };
  constexpr std::size_t limit = 64 * 1024;
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text(limit + 1, '\0');
  std::size_t size = 0;
  ssize_t count = file ? 1 : -1;
  while (count > 0 && size < text.size()) {
    count = TEMP_FAILURE_RETRY(::read(file.get(), text.data() + size, text.size() - size));
    size += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  require(count >= 0, "cannot be read: " + errno_text(errno));
  require(size <= limit, "is longer than 64 KiB");
  text.resize(size);
  require(text.find('\0') == std::string::npos && !text.starts_with("\xFF\xFE") &&
              !text.starts_with("\xFE\xFF"),
          "is in UTF-16, or is not text; save it as UTF-8");
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  text.resize(text.find_last_not_of("\r\n") + 1);
  require(!text.empty(), "is empty");
  require(text.find_first_of("\r\n") == std::string::npos,
          "has several lines; it must hold only the password");
  return text;
}

bool is_regular_file(const std::string& path) {
  struct stat file {};
  return ::stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode);
}

/// Removes `user@`, `user:@` or `user:password@` from the URL, and gives it decoded.
Credentials take_login_before_host(std::string& url) {
  // In a connection string, an @ is a part of a value.
  if (url.find('=') < url.find_first_of("@/?#")) return {};
  const std::size_t scheme = url.find("://");
  const std::size_t from = scheme == std::string::npos ? 0 : scheme + 3;
  const std::size_t at = url.substr(0, url.find_first_of("/?#", from)).rfind('@');
  if (at == std::string::npos || at < from) return {};
  std::string login = url.substr(from, at - from);
  if (login.find(':') == std::string::npos) login += ':';
  url.erase(from, at + 1 - from);
  return Url::parse("redis://" + login + "@host").credentials.value_or(Credentials{});
}

/// The same, joined with a login in the parameters. Those stay in the URL.
Credentials take_login(std::string& url) {
  const Credentials before_host = take_login_before_host(url);
  Url rest = Url::parse(url);
  Credentials login = rest.credentials.value_or(before_host);
  if (!login.password.empty()) return login;
  const auto user = rest.take({"username", "user"});
  if (user && !login.username.empty() && user != login.username) {
    bad_url("the part before @ and username disagree");
  }
  return {user.value_or(login.username), rest.take({"password"}).value_or("")};
}

}  // namespace

std::function<Credentials()> credentials_from_file(const std::optional<std::string>& path,
                                                   std::vector<std::string>& urls) {
  const std::string source = path ? "--password-file" : "LATCHKEY_PASSWORD_FILE";
  const std::string file = path ? *path : clean(variable("LATCHKEY_PASSWORD_FILE"));
  if (file.empty()) return nullptr;

  std::vector<std::string> bare = urls;
  std::optional<std::string> user;
  for (std::string& url : bare) {
    const Credentials login = take_login(url);
    if (!login.password.empty() && !path) return nullptr;
    if (!login.password.empty()) fail_usage("give a password in the URL or in a file, not both");
    if (user && user != login.username) fail_usage("with a password file, all URLs need one user");
    user = login.username;
  }
  urls = std::move(bare);

  Credentials first{user.value_or(""), read_password(file, source)};
  // A password may have any of these on purpose, so it is tried as it is.
  if (const std::string_view flaw = flaw_in(first.password); !flaw.empty()) {
    explain_denials("the password in the file " + std::string{flaw});
  }
  return [file, source, last = std::move(first)]() mutable {
    // Each connection reads it again, to follow a rotation. A pipe can be read only once.
    if (!is_regular_file(file)) return last;
    try {
      last.password = read_password(file, source);
    } catch (const Failure& failure) {
      say(std::string{failure.what()} + "; using its last password");
    }
    return last;
  };
}

}  // namespace latchkey::cli
