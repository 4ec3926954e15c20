#include "cli/report.hpp"

#include <cerrno>
#include <cstdio>

#include "platform/os.hpp"

namespace latchkey::cli {
namespace {

std::string hidden_text;
std::string hidden_stand_in;

}  // namespace

int exit_code::of(const Error& error) {
  switch (static_cast<Errc>(error.code().value())) {
    case Errc::invalid_argument:
    case Errc::unsupported:
      return usage;
    case Errc::unavailable:
    case Errc::not_replicated:
    case Errc::cancelled:
      return unavailable;
    case Errc::denied:
      return denied;
    default:
      return refused;
  }
}

void fail_usage(const std::string& message) {
  throw Failure{exit_code::usage, message};
}

void fail_system(std::string_view action) {
  const std::string cause = detail::errno_text(errno);
  throw Failure{exit_code::system, "cannot " + std::string{action} + ": " + cause};
}

std::string message_of(const Error& error) {
  return std::string{error.message()};
}

void hide_from_messages(std::string text, std::string stand_in) {
  hidden_text = std::move(text);
  hidden_stand_in = std::move(stand_in);
}

void say(std::string_view message) {
  std::string line = "latchkey: " + std::string{message} + '\n';
  for (std::size_t at = 0;
       !hidden_text.empty() && (at = line.find(hidden_text, at)) != std::string::npos;
       at += hidden_stand_in.size()) {
    line.replace(at, hidden_text.size(), hidden_stand_in);
  }
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_system("write to standard output");
  }
}

}  // namespace latchkey::cli
