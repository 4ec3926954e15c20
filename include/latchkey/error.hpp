#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>

// libc++ compares types by address, so it catches an exception from another shared library only if
// the type is visible in both, even under -fvisibility=hidden.
#define LATCHKEY_DETAIL_VISIBLE [[gnu::visibility("default")]]

namespace latchkey {

/// Why a call failed. A busy lock is not a failure, so it has no code. Grows at the end only.
enum class Errc {
  invalid_argument = 1,  ///< A URL, name or option is malformed or past a limit.
  unavailable,           ///< No usable answer came in time.
  denied,                ///< A password, ACL or certificate was not accepted.
  refused,               ///< The server says no: it is full, or a key has the wrong type.
  cancelled,             ///< The stop token fired while a call that must return a lock waited.
  unsupported,           ///< This store or this build can't honour the option.
  not_replicated,        ///< Fewer replicas than `LockOptions::replicas` confirmed in time.
  stale_fence,           ///< A later holder has already used the resource.
};

/// The category of `Errc`.
const std::error_category& error_category() noexcept;

/// Lets an `Errc` convert to a `std::error_code`.
inline std::error_code make_error_code(Errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

/// What latchkey throws. `code()` compares with `Errc`. `what()` names the lock, the server and the
/// cause, and never holds a password or a control character:
///
///     cannot acquire "job" on db:6379: connection refused: unavailable
///     |---------------- message() ----------------------|
///                                      |---- cause() ---|
class LATCHKEY_DETAIL_VISIBLE Error : public std::system_error {
 public:
  /// The whole message is the cause.
  Error(Errc code, const std::string& message)
      : std::system_error{make_error_code(code), message}, message_size_{message.size()} {}
  /// The message is `context: cause`.
  Error(Errc code, const std::string& context, std::string_view cause)
      : Error{code, (context + ": ").append(cause)} {
    cause_at_ = message_size_ - cause.size();
  }

  /// `what()` without the code's name. It lasts as long as this Error, as does `cause()`.
  [[nodiscard]] std::string_view message() const noexcept {
    return std::string_view{what()}.substr(0, message_size_);
  }

  /// Why the request failed, with any remedy, but without the lock and the server. For a call that
  /// was refused before any request, it is the whole message.
  [[nodiscard]] std::string_view cause() const noexcept {
    return cause_at_ <= message().size() ? message().substr(cause_at_) : message();
  }

 private:
  // Positions in what(), so that copying an Error can't throw.
  std::size_t message_size_;
  std::size_t cause_at_ = 0;
};

}  // namespace latchkey

/// Lets `error.code()` compare with an `Errc`.
template <>
struct std::is_error_code_enum<latchkey::Errc> : std::true_type {};

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
