#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace latchkey::detail {
class Stream;
}

namespace latchkey::detail::redis {

struct Script {
  std::string_view sha;
  std::string_view source;
};

/// The words of one request.
class Command {
 public:
  using Words = std::span<const std::string_view>;

  Command(std::initializer_list<std::string_view> words) { assign({words}); }
  /// An EVALSHA.
  Command(const Script& script, Words keys, Words arguments);
  Command(const Script& script, std::initializer_list<std::string_view> keys,
          std::initializer_list<std::string_view> arguments)
      : Command{script, Words{keys}, Words{arguments}} {}

  /// In bytes, roughly as it is sent.
  [[nodiscard]] std::size_t size() const { return size_; }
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
  void assign(std::initializer_list<Words> parts);

  // Each word follows its length. Most commands fit in `short_`, and so need no allocation.
  std::array<char, 192> short_{};
  std::string long_;
  std::size_t size_ = 0;
  const Script* script_ = nullptr;
  bool inlined_ = false;
};

/// Has hiredis format commands. It keeps its arrays from one to the next.
class CommandWriter {
 public:
  void write(const Command& command, Stream& stream);

 private:
  std::vector<std::string_view> words_;
  std::vector<const char*> starts_;
  std::vector<std::size_t> sizes_;
};

/// A write that changes nothing, since NX with XX is a syntax error. A server that can't take
/// writes says so before it sees that.
inline Command trial_write(std::string_view key) {
  return {"SET", key, "", "NX", "XX"};
}

}  // namespace latchkey::detail::redis
