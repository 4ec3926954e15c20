#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <string_view>
#include <type_traits>
#include <utility>

#include <latchkey/error.hpp>

namespace latchkey {

/// The type of URL, name and value parameters. It takes whatever a `std::string_view` does, but
/// throws `invalid_argument` for a null pointer, such as `getenv` returns.
struct StringView : std::string_view {
  using std::string_view::string_view;
  /// Empty.
  StringView() = default;
  /// Throws if `text` is null.
  StringView(const char* text) : std::string_view{not_null(text)} {}
  /// From a `std::string`, or anything else that converts to a view.
  template <class Text>
  requires(std::is_convertible_v<Text, std::string_view> &&
           !std::is_pointer_v<std::decay_t<Text>> && !std::is_null_pointer_v<std::decay_t<Text>>)
      StringView(
          Text&& text)  // NOLINT(bugprone-forwarding-reference-overload): a copy is the same.
      : std::string_view{convert(std::forward<Text>(text))} {}

 private:
  static std::string_view convert(std::string_view text) { return text; }

  static const char* not_null(const char* text) {
    if (text != nullptr) return text;
    throw Error{Errc::invalid_argument,
                "a URL, name or value is a null pointer; is an environment variable unset?"};
  }
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
