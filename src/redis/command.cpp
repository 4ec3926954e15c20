#include "redis/command.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

// Written out here because hiredis formats through sprintf and a buffer that would then be copied,
// which takes longer than all the rest of a lock's work in the client.
namespace latchkey::detail::redis {
namespace {

constexpr std::size_t max_digits = 20;

std::size_t header_size(std::size_t number) {
  std::size_t size = 4;
  for (; number >= 10; number /= 10) ++size;
  return size;
}

char* put_line_end(char* out) {
  *out++ = '\r';
  *out++ = '\n';
  return out;
}

char* put_header(char* out, char type, std::size_t number) {
  *out++ = type;
  return put_line_end(std::to_chars(out, out + max_digits, number).ptr);
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): `format` fills the buffer.
Command::Command(const Script& script, Words keys, Words arguments) : script_{&script} {
  const std::string key_count = std::to_string(keys.size());
  const std::array<std::string_view, 3> head{"EVALSHA", script.sha, key_count};
  format({head, keys, arguments});
}

void Command::format(std::initializer_list<Words> parts) {
  std::size_t count = 0;
  for (const Words words : parts) {
    count += words.size();
    for (const std::string_view word : words) size_ += header_size(word.size()) + word.size() + 2;
  }
  size_ += header_size(count);
  if (size_ > short_.size() - max_digits) long_.resize(size_ + max_digits);
  char* out = put_header(long_.empty() ? short_.data() : long_.data(), '*', count);
  for (const Words words : parts) {
    for (const std::string_view word : words) {
      out = put_line_end(std::copy(word.begin(), word.end(), put_header(out, '$', word.size())));
    }
  }
}

// After the array's header, each word is "$<size>\r\n<bytes>\r\n".
void Command::append_words(std::vector<std::string_view>& words) const {
  for (std::string_view rest = bytes().substr(bytes().find('$')); !rest.empty();) {
    std::size_t size = 0;
    const char* end = std::from_chars(rest.data() + 1, rest.data() + rest.size(), size).ptr;
    words.emplace_back(end + 2, size);
    rest.remove_prefix(static_cast<std::size_t>(end - rest.data()) + size + 4);
  }
}

std::string_view Command::first_key() const {
  std::vector<std::string_view> words;
  append_words(words);
  return words[3];
}

bool Command::inline_script() {
  if (script_ == nullptr || inlined_) return false;
  const Command by_hash = std::move(*this);
  std::vector<std::string_view> words;
  by_hash.append_words(words);
  words[0] = "EVAL";
  words[1] = script_->source;
  long_ = {};
  size_ = 0;
  format({words});
  return inlined_ = true;
}

}  // namespace latchkey::detail::redis
