#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include <latchkey/error.hpp>

// How the program tells its caller what happened.
namespace latchkey::cli {

/// From sysexits.h and the shell. docs/cli.md promises these numbers.
namespace exit_code {
inline constexpr int no = 1;  ///< Busy, not that holder, or a check failed.
inline constexpr int usage = 64;
inline constexpr int unavailable = 69;
inline constexpr int system = 71;
inline constexpr int lost = 75;
inline constexpr int refused = 76;
inline constexpr int denied = 77;
inline constexpr int not_executable = 126;
inline constexpr int not_found = 127;
inline constexpr int signalled = 128;  ///< Plus the signal's number.

int of(const Error& error);
}  // namespace exit_code

/// Ends the program with a message and an exit code.
class Failure : public std::runtime_error {
 public:
  Failure(int code, const std::string& message) : std::runtime_error{message}, code_{code} {}
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

[[noreturn]] void fail_usage(const std::string& message);
/// For a system call that has set errno. `action` reads like "create a pipe".
[[noreturn]] void fail_system(std::string_view action);

/// The error's message, without the name of its code.
std::string message_of(const Error& error);

/// From now on `message_of` adds this to a `denied` error. Only before any thread is started.
void explain_denials(std::string hint);

/// One line on standard error, from any thread. Text from elsewhere goes through `quote`.
void say(std::string_view message);
/// Writes to standard output, or throws.
void print(std::string_view text);

}  // namespace latchkey::cli
