#include "redis/wire/command.hpp"

#include <hiredis/hiredis.h>

#include <array>
#include <memory>
#include <new>
#include <utility>

#include "net/stream.hpp"

namespace latchkey::detail::redis {

Command::Command(const Script& script, Words keys, Words arguments) : script_{&script} {
  const std::string key_count = std::to_string(keys.size());
  const std::array<std::string_view, 3> head{"EVALSHA", script.sha, key_count};
  assign({head, keys, arguments});
}

void Command::assign(std::initializer_list<Words> parts) {
  std::size_t count = 0;
  std::size_t size = 0;
  for (const Words words : parts) {
    count += words.size();
    for (const std::string_view word : words) size += word.size();
  }
  std::string text;
  text.reserve(size);
  sizes_.clear();
  sizes_.reserve(count);
  for (const Words words : parts) {
    for (const std::string_view word : words) {
      text += word;
      sizes_.push_back(word.size());
    }
  }
  text_ = std::move(text);  // Last, since the words may be views of it.
}

void Command::append_words(std::vector<std::string_view>& words) const {
  const char* word = text_.data();
  for (const std::size_t size : sizes_) words.emplace_back(std::exchange(word, word + size), size);
}

std::string_view Command::first_key() const {
  std::vector<std::string_view> words;
  append_words(words);
  return words[3];
}

bool Command::inline_script() {
  if (script_ == nullptr || inlined_) return false;
  std::vector<std::string_view> words;
  append_words(words);
  words[0] = "EVAL";
  words[1] = script_->source;
  assign({words});
  return inlined_ = true;
}

// The `Sds` form, because the plain one calls sprintf for each word.
void Command::write_to(Stream& stream) const {
  std::vector<const char*> words;
  words.reserve(sizes_.size());
  const char* word = text_.data();
  for (const std::size_t size : sizes_) words.push_back(std::exchange(word, word + size));

  char* bytes = nullptr;
  const auto size = redisFormatSdsCommandArgv(&bytes, static_cast<int>(words.size()), words.data(),
                                              sizes_.data());
  if (size < 0) throw std::bad_alloc{};
  const std::unique_ptr<char, void (*)(char*)> owner{bytes, redisFreeSdsCommand};
  stream.write({bytes, static_cast<std::size_t>(size)});
}

}  // namespace latchkey::detail::redis
