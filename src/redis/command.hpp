#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace latchkey::detail::redis {

struct Script {
  std::string_view sha;
  std::string_view source;
};

/// One request, as it goes on the wire.
class Command {
 public:
  using Words = std::span<const std::string_view>;

  // NOLINTNEXTLINE(*-member-init): `format` fills the buffer.
  Command(std::initializer_list<std::string_view> words) { format({words}); }
  /// An EVALSHA.
  Command(const Script& script, Words keys, Words arguments);
  Command(const Script& script, std::initializer_list<std::string_view> keys,
          std::initializer_list<std::string_view> arguments)
      : Command{script, Words{keys}, Words{arguments}} {}

  [[nodiscard]] std::string_view bytes() const {
    return {long_.empty() ? short_.data() : long_.data(), size_};
  }
  /// Adds views of its words to `words`.
  void append_words(std::vector<std::string_view>& words) const;

  /// Null if it is none.
  [[nodiscard]] const Script* script() const { return script_; }
  [[nodiscard]] bool inlined() const { return inlined_; }
  /// Only for a script.
  [[nodiscard]] std::string_view first_key() const;

  /// Turns an EVALSHA into an EVAL, which no flush of the server's scripts can get ahead of. False
  /// if it is not one.
  bool inline_script();

 private:
  void format(std::initializer_list<Words> parts);

  std::array<char, 288> short_;  // Enough for most locks, which then need no allocation.
  std::string long_;
  std::size_t size_ = 0;
  const Script* script_ = nullptr;
  bool inlined_ = false;
};

/// A write that changes nothing, since NX with XX is a syntax error. A server that can't take
/// writes says so before it sees that.
inline Command trial_write(std::string_view key) {
  return {"SET", key, "", "NX", "XX"};
}

}  // namespace latchkey::detail::redis
