#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include <latchkey/error.hpp>

namespace latchkey::detail {

template <class Text>
concept string_like =
    std::is_convertible_v<Text, std::string_view> && !std::is_pointer_v<std::decay_t<Text>> &&
    !std::is_null_pointer_v<std::decay_t<Text>>;

/// A `std::string_view` parameter that throws `invalid_argument` for a null pointer, such as
/// `getenv` returns, where `std::string_view` would crash.
struct StringView : std::string_view {
  using std::string_view::string_view;

  StringView() = default;
  StringView(const char* text) : std::string_view{not_null(text)} {}

  template <string_like Text>
  StringView(Text&& text)  // NOLINT(bugprone-forwarding-reference-overload): a copy is the same.
      : std::string_view{convert(std::forward<Text>(text))} {}

 private:
  static std::string_view convert(std::string_view text) { return text; }

  static const char* not_null(const char* text) {
    if (text != nullptr) return text;
    throw Error{Errc::invalid_argument,
                "a URL, name or value is a null pointer; is an environment variable unset?"};
  }
};

}  // namespace latchkey::detail
