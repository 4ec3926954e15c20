#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <string>
#include <system_error>

namespace latchkey {

/// What a Client last saw of its store: see `Client::health`.
struct Health {
  std::error_code error = {};  ///< An Errc; or none, if a lock could be taken.
  std::string message = {};  ///< With an error: one printable line, with the server and the cause.

  /// Whether a lock could be taken.
  explicit operator bool() const noexcept { return !error; }
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
