#pragma once

#include <string>
#include <system_error>
#include <type_traits>

namespace latchkey {

/// Why a call failed. A busy lock is not a failure, so it has no code. Grows at the end only.
enum class Errc {
  invalid_argument = 1,  ///< A URL, name or option is malformed or past a limit.
  unavailable,           ///< No usable answer came in time.
  denied,                ///< A password, ACL or certificate was not accepted.
  refused,               ///< The server answered no: out of memory, a key of the wrong type.
  cancelled,             ///< The stop token fired while a call that must return a lock waited.
  unsupported,           ///< This store or this build can't honour the option.
  not_replicated,        ///< Fewer replicas than `LockOptions::replicas` confirmed in time.
  stale_fence,           ///< A later holder has already used the resource.
};

const std::error_category& error_category() noexcept;

inline std::error_code make_error_code(Errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

/// What latchkey throws. `code()` compares with `Errc`. `what()` names the lock, the server and the
/// cause, and never holds a password or a control character.
class Error : public std::system_error {
 public:
  Error(Errc code, const std::string& message)
      : std::system_error{make_error_code(code), message} {}
};

}  // namespace latchkey

template <>
struct std::is_error_code_enum<latchkey::Errc> : std::true_type {};
