#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include <latchkey/detail/backend.hpp>
#include <latchkey/options.hpp>

#include "runtime/blocking_call.hpp"

namespace latchkey::detail {

/// Calls `ClientOptions::credentials`. All of a client's connections share one, so the callback is
/// one object and its calls never overlap.
class CredentialsSource {
 public:
  CredentialsSource(Loop& loop, Listener& listener, std::function<Credentials()> callback)
      : listener_{listener}, call_{loop, [callback = std::move(callback)] {
                                     return call_safely(callback);
                                   }} {}

  [[nodiscard]] bool running() const { return call_.running(); }

  /// Shutting down waits for the call, since the callback may refer to the user's variables.
  void run(Done<Credentials> done) {
    listener_.begin_cleanup();
    call_.run([this, done = std::move(done)](Result<Credentials> result) {
      listener_.end_cleanup();
      done(std::move(result));
    });
  }

 private:
  static Result<Credentials> call_safely(const std::function<Credentials()>& callback) {
    try {
      return callback();
    } catch (const std::exception& error) {
      return Fault{Errc::denied, "the credentials callback threw: " + printable(error.what()),
                   true};
    } catch (...) {
      return Fault{Errc::denied, "the credentials callback threw", true};
    }
  }

  Listener& listener_;
  BlockingCall<Credentials> call_;
};

/// Null if the options have no callback.
inline std::shared_ptr<CredentialsSource> credentials_source(Loop& loop, Listener& listener,
                                                             const ClientOptions& options) {
  if (!options.credentials) return nullptr;
  return std::make_shared<CredentialsSource>(loop, listener, options.credentials);
}

}  // namespace latchkey::detail
