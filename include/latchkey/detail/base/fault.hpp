#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include <latchkey/detail/base/system.hpp>
#include <latchkey/detail/base/text.hpp>
#include <latchkey/error.hpp>

namespace latchkey::detail {

/// The causes that some code treats apart from others with the same Errc.
enum class Reason : std::uint8_t {
  other,
  command_denied,  ///< By an ACL.
  key_denied,      ///< By an ACL.
  full,            ///< The server is out of memory or space, is evicting, or can't save.
  replica,         ///< The server is one.
};

/// Why one request gave no answer.
struct Fault {
  Errc code = Errc::unavailable;
  std::string cause = {};     ///< Printable, with the remedy if there is one. Never a password.
  bool transient = false;     ///< The same request may succeed if it is sent again.
  bool may_have_run = false;  ///< The store may have acted on it.
  Reason reason = Reason::other;
  Time grace_end = {};  ///< If set: the store grants nothing until its restart grace ends.
};

/// An Error that was a Fault, so that a recipe can tell its Reason.
class LATCHKEY_DETAIL_VISIBLE StoreError : public Error {
 public:
  StoreError(const std::string& context, const Fault& fault)
      : Error{fault.code, context, fault.cause}, reason{fault.reason} {}

  Reason reason;
};

inline Fault outage(std::string cause, bool may_have_run = false) {
  return {Errc::unavailable, std::move(cause), true, may_have_run};
}

inline Fault cancellation() {
  return {Errc::cancelled, "the wait was cancelled"};
}

/// The fault of a call whose time ran out, after `last` if it had met one.
inline Fault timed_out(const std::optional<Fault>& last, Duration timeout) {
  if (!last) return {Errc::unavailable, "no answer within " + in_millis(timeout)};
  return {.code = last->code,
          .cause = last->cause + " (retried until the time ran out)",
          .reason = last->reason};
}

template <class T>
using Result = std::variant<T, Fault>;

template <class T>
using Done = std::function<void(Result<T>)>;

/// Pauses between retries. By default the first is zero, because the commonest fault is an idle
/// connection that the server has closed.
class Backoff {
 public:
  Duration next(Duration limit = Millis{200}) {
    const Duration pause = std::min(pause_, limit);
    pause_ = std::max<Duration>(2 * pause, Millis{10});
    return pause;
  }
  void reset(Duration first = {}) { pause_ = first; }

 private:
  Duration pause_{};
};

}  // namespace latchkey::detail
