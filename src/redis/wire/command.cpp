#include "redis/wire/command.hpp"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>

#include "net/stream.hpp"

namespace latchkey::detail::redis {
namespace {

using Length = std::uint32_t;

}  // namespace

Command::Command(const Script& script, Words keys, Words arguments) : script_{&script} {
  const std::string key_count = std::to_string(keys.size());
  const std::array<std::string_view, 3> head{"EVALSHA", script.sha, key_count};
  assign({head, keys, arguments});
}

void Command::assign(std::initializer_list<Words> parts) {
  size_ = 0;
  for (const Words words : parts) {
    for (const std::string_view word : words) size_ += sizeof(Length) + word.size();
  }
  long_.resize(size_ > short_.size() ? size_ : 0);
  char* next = long_.empty() ? short_.data() : long_.data();
  for (const Words words : parts) {
    for (const std::string_view word : words) {
      const auto length = static_cast<Length>(word.size());
      std::memcpy(next, &length, sizeof length);
      next = std::copy(word.begin(), word.end(), next + sizeof length);
    }
  }
}

void Command::append_words(std::vector<std::string_view>& words) const {
  const char* const bytes = long_.empty() ? short_.data() : long_.data();
  for (std::size_t at = 0; at < size_; at += sizeof(Length) + words.back().size()) {
    Length length = 0;
    std::memcpy(&length, bytes + at, sizeof length);
    words.emplace_back(bytes + at + sizeof length, length);
  }
}

std::string_view Command::first_key() const {
  std::vector<std::string_view> words;
  append_words(words);
  return words[3];
}

bool Command::inline_script() {
  if (script_ == nullptr || inlined_) return false;
  const Command by_hash = *this;
  std::vector<std::string_view> words;
  by_hash.append_words(words);
  words[0] = "EVAL";
  words[1] = script_->source;
  assign({words});
  return inlined_ = true;
}

// The `Sds` form, because the plain one calls sprintf for each word.
void CommandWriter::write(const Command& command, Stream& stream) {
  words_.clear();
  starts_.clear();
  sizes_.clear();
  command.append_words(words_);
  for (const std::string_view word : words_) {
    starts_.push_back(word.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
    sizes_.push_back(word.size());
  }

  char* bytes = nullptr;
  const auto size = redisFormatSdsCommandArgv(&bytes, static_cast<int>(starts_.size()),
                                              starts_.data(), sizes_.data());
  if (size < 0) throw std::bad_alloc{};
  const std::unique_ptr<char, void (*)(char*)> owner{bytes, redisFreeSdsCommand};
  stream.write({bytes, static_cast<std::size_t>(size)});
}

}  // namespace latchkey::detail::redis
