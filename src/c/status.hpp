#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <string>
#include <string_view>

#include <latchkey/latchkey.h>
#include <latchkey/detail/base/thread.hpp>
#include <latchkey/error.hpp>

// Turns exceptions into the C API's statuses and messages.
namespace latchkey::detail::c {

/// Writes `message` to `error`, cut between UTF-8 characters if it is too long.
inline latchkey_status report(latchkey_status status, std::string_view message,
                              latchkey_error* error) noexcept {
  if (error == nullptr) return status;
  std::size_t size = std::min(message.size(), sizeof error->message - 1);
  while (size > 0 && size < message.size() && (message[size] & 0xC0) == 0x80) --size;
  error->message[message.copy(error->message, size)] = '\0';
  return status;
}

inline latchkey_status status_of(Errc code) noexcept {
  switch (code) {
    case Errc::invalid_argument:
      return LATCHKEY_INVALID_ARGUMENT;
    case Errc::unavailable:
      return LATCHKEY_UNAVAILABLE;
    case Errc::denied:
      return LATCHKEY_DENIED;
    case Errc::refused:
      return LATCHKEY_REFUSED;
    case Errc::unsupported:
      return LATCHKEY_UNSUPPORTED;
    case Errc::not_replicated:
      return LATCHKEY_NOT_REPLICATED;
    case Errc::cancelled:
      return LATCHKEY_CANCELLED;
    case Errc::stale_fence:  // The C API has no fenced values.
      break;
  }
  return LATCHKEY_SYSTEM_ERROR;
}

/// Returns the status of `call`, or that of the exception that it throws.
template <class Call>
latchkey_status catching(latchkey_error* error, const Call& call) noexcept {
  const DeferCancellation deferred;
  report(LATCHKEY_OK, "", error);
  try {
    return call();
  } catch (const Error& failure) {
    return report(status_of(static_cast<Errc>(failure.code().value())), failure.message(), error);
  } catch (const std::exception& failure) {
    return report(LATCHKEY_SYSTEM_ERROR, failure.what(), error);
  }
}

/// Throws `invalid_argument` for a null pointer.
template <class Pointer>
Pointer required(Pointer pointer, const char* argument) {
  if (pointer != nullptr) return pointer;
  throw Error{Errc::invalid_argument, std::string{"the argument `"} + argument + "` is null"};
}

}  // namespace latchkey::detail::c
