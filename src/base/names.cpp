// The names of the public enumerators.

#include <string>
#include <string_view>

#include <latchkey/error.hpp>
#include <latchkey/event.hpp>
#include <latchkey/release_result.hpp>

namespace latchkey {
namespace {

class Category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "latchkey"; }

  [[nodiscard]] std::string message(int code) const override {
    switch (static_cast<Errc>(code)) {
      case Errc::invalid_argument:
        return "invalid argument";
      case Errc::unavailable:
        return "unavailable";
      case Errc::denied:
        return "denied";
      case Errc::refused:
        return "refused";
      case Errc::cancelled:
        return "cancelled";
      case Errc::unsupported:
        return "unsupported";
      case Errc::not_replicated:
        return "not replicated";
      case Errc::stale_fence:
        return "stale fence";
    }
    return "unknown error";
  }
};

}  // namespace

const std::error_category& error_category() noexcept {
  static const auto* const category = new Category;  // NOLINT: library threads outlive statics.
  return *category;
}

std::string_view to_string(Event::Kind kind) noexcept {
  switch (kind) {
    case Event::Kind::acquired:
      return "acquired";
    case Event::Kind::busy:
      return "busy";
    case Event::Kind::released:
      return "released";
    case Event::Kind::acquire_failed:
      return "acquire_failed";
    case Event::Kind::lost:
      return "lost";
    case Event::Kind::release_failed:
      return "release_failed";
    case Event::Kind::renewal_failed:
      return "renewal_failed";
    case Event::Kind::long_hold:
      return "long_hold";
    case Event::Kind::polling:
      return "polling";
    case Event::Kind::eviction_risk:
      return "eviction_risk";
    case Event::Kind::restart_grace:
      return "restart_grace";
    case Event::Kind::callback_threw:
      return "callback_threw";
    case Event::Kind::misuse:
      return "misuse";
    case Event::Kind::unprotected:
      return "unprotected";
    case Event::Kind::replica_lagging:
      return "replica_lagging";
  }
  return "unknown";
}

std::string_view to_string(ReleaseResult result) noexcept {
  switch (result) {
    case ReleaseResult::released:
      return "released";
    case ReleaseResult::lost:
      return "lost";
    case ReleaseResult::not_held:
      return "not_held";
    case ReleaseResult::unknown:
      break;
  }
  return "unknown";
}

}  // namespace latchkey
