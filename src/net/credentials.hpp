#pragma once

#include <exception>
#include <memory>

#include <latchkey/options.hpp>

#include "runtime/blocking_call.hpp"

namespace latchkey::detail {

/// Calls `ClientOptions::credentials`. All of a client's connections share one, so the callback is
/// one object and its calls never overlap.
using CredentialsSource = BlockingCall<Credentials>;

/// Null if the options have no callback.
inline std::shared_ptr<CredentialsSource> credentials_source(Loop& loop,
                                                             const ClientOptions& options) {
  if (!options.credentials) return nullptr;
  return std::make_shared<CredentialsSource>(
      loop, [fetch = options.credentials]() -> Result<Credentials> {
        try {
          return fetch();
        } catch (const std::exception& error) {
          return Fault{Errc::denied, "the credentials callback threw: " + printable(error.what()),
                       true};
        } catch (...) {
          return Fault{Errc::denied, "the credentials callback threw", true};
        }
      });
}

}  // namespace latchkey::detail
