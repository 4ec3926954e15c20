#include "cli/report.hpp"

#include <cerrno>
#include <cstdio>
#include <utility>

#include "cli/base.hpp"

namespace latchkey::cli {
namespace {

std::string denial_hint;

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
  const std::string cause = errno_text(errno);
  throw Failure{exit_code::system, "cannot " + std::string{action} + ": " + cause};
}

std::string message_of(const Error& error) {
  return std::string{error.message()} + (error.code() == Errc::denied ? denial_hint : "");
}

void explain_denials(std::string hint) {
  denial_hint = "; " + std::move(hint);
}

void say(std::string_view message) {
  const std::string line = "latchkey: " + std::string{message} + '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_system("write to standard output");
  }
}

}  // namespace latchkey::cli
