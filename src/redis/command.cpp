#include "redis/command.hpp"

#include <array>
#include <charconv>
#include <utility>

// Written out here because hiredis formats through sprintf and a buffer that would then be copied,
// which takes longer than all the rest of a lock's work in the client.
namespace latchkey::detail::redis {
namespace {

void append_header(std::string& out, char type, std::size_t size) {
  out.append(1, type).append(std::to_string(size)).append("\r\n");
}

void append_words(std::string& out, Command::Words words) {
  for (const std::string_view word : words) {
    append_header(out, '$', word.size());
    out.append(word).append("\r\n");
  }
}

}  // namespace

Command::Command(const Script& script, Words keys, Words arguments) : script_{&script} {
  const std::string key_count = std::to_string(keys.size());
  const std::array<std::string_view, 3> head{"EVALSHA", script.sha, key_count};
  format({head, keys, arguments});
}

// After the array's header, each word is "$<size>\r\n<bytes>\r\n".
std::string_view Command::first_key() const {
  std::string_view rest = bytes().substr(bytes_.find('$'));
  for (int word = 0;; ++word) {
    std::size_t size = 0;
    std::from_chars(rest.data() + 1, rest.data() + rest.size(), size);
    rest.remove_prefix(rest.find('\n') + 1);
    if (word == 3) return rest.substr(0, size);
    rest.remove_prefix(size + 2);
  }
}

void Command::format(std::initializer_list<Words> parts) {
  std::size_t count = 0;
  std::size_t size = 0;
  for (const Words words : parts) {
    count += words.size();
    for (const std::string_view word : words) size += word.size();
  }
  bytes_.reserve(size + 8 * (count + 1));
  append_header(bytes_, '*', count);
  for (const Words words : parts) append_words(bytes_, words);
}

bool Command::inline_script() {
  if (script_ == nullptr || std::exchange(inlined_, true)) return false;
  std::string by_hash;
  std::string by_text;
  append_words(by_hash, std::array<std::string_view, 2>{"EVALSHA", script_->sha});
  append_words(by_text, std::array<std::string_view, 2>{"EVAL", script_->source});
  bytes_.replace(bytes_.find('$'), by_hash.size(), by_text);
  return true;
}

}  // namespace latchkey::detail::redis
