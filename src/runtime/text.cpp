#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include <latchkey/detail/text.hpp>
#include <latchkey/error.hpp>
#include <latchkey/event.hpp>
#include <latchkey/release_result.hpp>

#include "net/url.hpp"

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

/// The length of the printable UTF-8 character that starts `text`, or 0.
std::size_t printable_length(std::string_view text) {
  const auto byte = [text](std::size_t at) -> unsigned {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0U;
  };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7F ? 1 : 0;
  if (byte(0) < 0xC2 || byte(0) > 0xF4) return 0;

  const std::size_t length = byte(0) < 0xE0 ? 2 : byte(0) < 0xF0 ? 3 : 4;
  unsigned code = byte(0) & (0x7FU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if ((byte(at) & 0xC0U) != 0x80) return 0;
    code = code << 6U | (byte(at) & 0x3FU);
  }
  constexpr std::array<unsigned, 5> lowest{0, 0, 0xA0, 0x800, 0x10000};  // 0x80-0x9F are controls.
  const bool invalid =
      code < lowest[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000);
  const bool moves_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return invalid || moves_text ? 0 : length;
}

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

bool detail::is_uuid(std::string_view text) {
  constexpr std::string_view form = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
  return std::equal(form.begin(), form.end(), text.begin(), text.end(), [](char want, char got) {
    if (want != 'x' && want != 'y') return got == want;
    return std::string_view{want == 'x' ? "0123456789abcdef" : "89ab"}.find(got) !=
           std::string_view::npos;
  });
}

std::string detail::without_password(std::string text) {
  constexpr auto nowhere = std::string::npos;
  const std::string lower = lower_case(text);
  // Everything from here on goes, because a password may hold any separator.
  std::size_t rest = lower.find('=', lower.find("password"));
  for (const std::string_view mark :
       {"pass=", "passwd=", "pwd=", "secret=", "token=", "auth=", "private key-"}) {
    if (const std::size_t at = lower.find(mark); at != nowhere) {
      rest = std::min(rest, at + mark.size() - 1);
    }
  }
  const std::size_t scheme = text.find("://");
  const std::size_t from = scheme != nowhere ? scheme + 3 : text.starts_with(':') ? 0 : nowhere;
  const std::size_t at = text.rfind('@');
  const bool has_login = at != nowhere && from < at;
  if (rest != nowhere && has_login && rest < at) {
    return text.substr(0, std::min(from, rest + 1)) + "***";
  }
  if (rest != nowhere) text.replace(rest + 1, nowhere, "***");
  if (has_login) text.replace(from, at - from, "***");
  return text;
}

std::string detail::printable(std::string_view text, std::size_t limit) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string out;
  for (std::size_t at = 0; at < text.size();) {
    if (at >= limit) return out + "...";
    if (const std::size_t length = printable_length(text.substr(at)); length > 0) {
      if (text[at] == '\\') out += '\\';
      out += text.substr(at, length);
      at += length;
    } else {
      const unsigned byte = static_cast<unsigned char>(text[at++]);
      out += {'\\', 'x', hex[byte >> 4U], hex[byte & 0x0FU]};
    }
  }
  return out;
}

}  // namespace latchkey
