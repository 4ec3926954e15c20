#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace latchkey::detail::redis {

struct Script {
  std::string_view sha;
  std::string_view source;
};

/// One request, as it goes on the wire.
class Command {
 public:
  using Words = std::span<const std::string_view>;

  Command(std::initializer_list<std::string_view> words) { format({words}); }
  /// An EVALSHA.
  Command(const Script& script, Words keys, Words arguments);
  Command(const Script& script, std::initializer_list<std::string_view> keys,
          std::initializer_list<std::string_view> arguments)
      : Command{script, Words{keys}, Words{arguments}} {}

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

  [[nodiscard]] bool is_script() const { return script_ != nullptr; }
  /// Only for a script.
  [[nodiscard]] std::string_view first_key() const;

  /// Turns an EVALSHA into an EVAL, which no flush of the server's scripts can get ahead of. False
  /// if it is not one.
  bool inline_script();

 private:
  void format(std::initializer_list<Words> parts);

  std::string bytes_;
  const Script* script_ = nullptr;
  bool inlined_ = false;
};

/// A write that changes nothing, since NX with XX is a syntax error. A server that can't take
/// writes says so before it sees that.
inline Command trial_write(std::string_view key) {
  return {"SET", key, "", "NX", "XX"};
}

}  // namespace latchkey::detail::redis
