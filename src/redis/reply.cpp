#include "redis/reply.hpp"

#include <hiredis/hiredis.h>

#include <algorithm>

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

ReplyReader::ReplyReader()
    : reader_{redisReaderCreate(), redisReaderFree}, last_{nullptr, freeReplyObject} {
  if (!reader_) throw std::bad_alloc{};
}

void ReplyReader::feed(std::string_view bytes) {
  if (problem_.empty()) redisReaderFeed(reader_.get(), bytes.data(), limits_.accept(bytes));
}

std::optional<Reply> ReplyReader::next() {
  if (!problem_.empty()) return std::nullopt;
  void* reply = nullptr;
  const int status = redisReaderGetReply(reader_.get(), &reply);
  last_.reset(reply);
  if (reply != nullptr) return Reply{static_cast<const redisReply*>(reply)};
  problem_ = status == REDIS_OK ? std::string{limits_.problem()} : printable(reader_->errstr);
  return std::nullopt;
}

}  // namespace latchkey::detail::redis
