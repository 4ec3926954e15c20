#include "redis/wire/reply.hpp"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <new>

#include "net/buffer.hpp"

namespace latchkey::detail::redis {

bool Reply::is_nil() const {
  return reply_ != nullptr && reply_->type == REDIS_REPLY_NIL;
}

bool Reply::is_array() const {
  return reply_ != nullptr && reply_->type == REDIS_REPLY_ARRAY;
}

std::optional<std::int64_t> Reply::integer() const {
  if (reply_ == nullptr || reply_->type != REDIS_REPLY_INTEGER) return std::nullopt;
  return reply_->integer;
}

std::optional<std::string_view> Reply::text() const {
  if (reply_ == nullptr) return std::nullopt;
  if (reply_->type != REDIS_REPLY_STRING && reply_->type != REDIS_REPLY_STATUS) return std::nullopt;
  return std::string_view{reply_->str, reply_->len};
}

std::optional<std::string_view> Reply::error() const {
  if (reply_ == nullptr || reply_->type != REDIS_REPLY_ERROR) return std::nullopt;
  return std::string_view{reply_->str, reply_->len};
}

std::size_t Reply::size() const {
  return is_array() ? reply_->elements : 0;
}

Reply Reply::operator[](std::size_t index) const {
  return Reply{index < size() ? reply_->element[index] : nullptr};
}

Fault unexpected_reply() {
  return {Errc::unavailable, "the reply is not one that Redis gives to this request", false, true};
}

std::string_view field_in(Reply pairs, std::string_view name) {
  for (std::size_t index = 0; index < pairs.size(); index += 2) {
    if (pairs[index].text() == name) return pairs[index + 1].text().value_or("");
  }
  return {};
}

Facts parse_info(std::string_view text) {
  Facts facts;
  while (!text.empty() && facts.size() < max_reply_elements) {
    const std::string_view line = text.substr(0, text.find("\r\n"));
    text.remove_prefix(std::min(line.size() + 2, text.size()));
    const std::size_t colon = line.find(':');
    if (colon != std::string_view::npos)
      facts.emplace(line.substr(0, colon), line.substr(colon + 1));
  }
  return facts;
}

void check_hiredis() {
  const auto reads = [](std::string_view bytes, auto as_expected) {
    ReplyReader reader;
    reader.feed(bytes);
    return as_expected(reader.next().value_or(Reply{}));
  };
  // The string first: another version's has the wrong length, so no pointer is followed.
  if (reads("$3\r\nabc\r\n", [](Reply reply) { return reply.text() == "abc"; }) &&
      reads("*2\r\n:1\r\n:7\r\n",
            [](Reply reply) { return reply.size() == 2 && reply[1].integer() == 7; })) {
    return;
  }
  const std::string version = std::to_string(HIREDIS_MAJOR) + '.' + std::to_string(HIREDIS_MINOR);
  throw Error{Errc::unsupported,
              "this latchkey was compiled for hiredis " + version +
                  ", but the program is linked with an incompatible version; link that one, or "
                  "rebuild latchkey with the program's"};
}

ReplyReader::ReplyReader()
    : reader_{redisReaderCreate(), redisReaderFree}, last_{nullptr, freeReplyObject} {
  if (!reader_) throw std::bad_alloc{};
}

void ReplyReader::feed(std::string_view bytes) {
  fed_ += bytes.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `accept` gives the size.
  redisReaderFeed(reader_.get(), bytes.data(), limits_.accept(bytes));
}

std::optional<Reply> ReplyReader::next() {
  if (!problem_.empty()) return std::nullopt;
  void* reply = nullptr;
  const int status = redisReaderGetReply(reader_.get(), &reply);
  last_.reset(reply);
  if (reply != nullptr) return Reply{static_cast<const redisReply*>(reply)};
  problem_ = status == REDIS_OK ? std::string{limits_.problem()} : printable(reader_->errstr);
  // hiredis frees a large buffer only when it is next fed, which may be never.
  if (limits_.between_replies() && problem_.empty() && fed_ > kept_buffer_size) {
    if (redisReader* fresh = redisReaderCreate()) reader_.reset(fresh);
    fed_ = 0;
  }
  return std::nullopt;
}

}  // namespace latchkey::detail::redis
