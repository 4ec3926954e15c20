#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include <latchkey/options.hpp>

#include "loop/blocking_call.hpp"

namespace latchkey::detail {

/// Calls `ClientOptions::credentials`. All of a client's connections share one, so the callback is
/// one object and its calls never overlap.
class CredentialsSource {
 public:
  CredentialsSource(Loop& loop, std::function<Credentials()> callback)
      : loop_{loop}, call_{loop, [callback = std::move(callback)] {
                             return call_safely(callback);
                           }} {}

  [[nodiscard]] bool running() const { return call_.running(); }

  /// Shutting down waits for the call, since the callback may refer to the user's variables.
  void run(Done<Credentials> done) {
    loop_.begin_cleanup();
    call_.run([this, done = std::move(done)](Result<Credentials> result) {
      loop_.end_cleanup();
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

  Loop& loop_;
  BlockingCall<Credentials> call_;
};

/// Null if the options have no callback.
inline std::shared_ptr<CredentialsSource> credentials_source(Loop& loop,
                                                             const ClientOptions& options) {
  if (!options.credentials) return nullptr;
  return std::make_shared<CredentialsSource>(loop, options.credentials);
}

}  // namespace latchkey::detail
