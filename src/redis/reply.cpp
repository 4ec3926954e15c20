#include "redis/reply.hpp"

#include <hiredis/hiredis.h>

#include <latchkey/detail/request.hpp>

#include "net/url.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr std::size_t max_reply_size = max_value_size + max_name_size;
constexpr std::size_t max_line_size = max_name_size;
constexpr std::size_t max_elements = 300'000;  // CLUSTER SLOTS, with every slot a range of its own.
constexpr int max_depth = 6;
constexpr const char* too_large = "it is larger than 16 MiB";

const redisReplyObjectFunctions& hiredis_functions() {
  static const redisReplyObjectFunctions functions = [] {
    const std::unique_ptr<redisReader, void (*)(redisReader*)> reader{redisReaderCreate(),
                                                                      redisReaderFree};
    return *reader->fn;
  }();
  return functions;
}

/// The type of the item being read. hiredis 1.0 changed how it keeps its stack.
template <class Reader>
int unfinished_type(const Reader& reader) {
  if (reader.ridx < 0) return -1;
  if constexpr (requires { reader.task; }) {
    return reader.task[reader.ridx]->type;
  } else {
    return reader.rstack[reader.ridx].type;
  }
}

}  // namespace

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
  while (!text.empty() && facts.size() < max_elements) {
    const std::string_view line = text.substr(0, text.find("\r\n"));
    text.remove_prefix(std::min(line.size() + 2, text.size()));
    const std::size_t colon = line.find(':');
    if (colon != std::string_view::npos)
      facts.emplace(line.substr(0, colon), line.substr(colon + 1));
  }
  return facts;
}

struct ReplyReader::Hooks {
  // hiredis allocates an array from its header alone. The count's type differs between versions.
  template <class Count>
  static void* create_array(const redisReadTask* task, Count count) {
    auto& self = *static_cast<ReplyReader*>(task->privdata);
    int depth = 1;
    for (const redisReadTask* outer = task->parent; outer != nullptr; outer = outer->parent)
      ++depth;
    self.elements_ += std::min(static_cast<std::size_t>(count), max_elements + 1);
    if (task->type != REDIS_REPLY_ARRAY) self.problem_ = "it is not RESP2";
    if (depth > max_depth) self.problem_ = "it is nested too deeply";
    if (self.elements_ > max_elements) self.problem_ = "it has too many elements";
    return self.problem_.empty() ? hiredis_functions().createArray(task, count) : nullptr;
  }

  static redisReplyObjectFunctions* functions() {
    static redisReplyObjectFunctions limited = [] {
      redisReplyObjectFunctions copy = hiredis_functions();
      copy.createArray = create_array;
      return copy;
    }();
    return &limited;
  }
};

ReplyReader::ReplyReader()
    : reader_{redisReaderCreateWithFunctions(Hooks::functions()), redisReaderFree},
      last_{nullptr, freeReplyObject} {
  if (!reader_) throw std::bad_alloc{};
  reader_->privdata = this;
}

ReplyReader::~ReplyReader() = default;

void ReplyReader::feed(std::string_view bytes) {
  if (!problem_.empty()) return;
  bytes_ += bytes.size();
  redisReaderFeed(reader_.get(), bytes.data(), bytes.size());
}

std::optional<Reply> ReplyReader::next() {
  if (!problem_.empty()) return std::nullopt;
  void* reply = nullptr;
  const int status = redisReaderGetReply(reader_.get(), &reply);
  last_.reset(reply);
  if (status != REDIS_OK) {
    if (problem_.empty()) problem_ = printable(reader_->errstr);
    return std::nullopt;
  }
  if (reply == nullptr) {
    check_unfinished();
    return std::nullopt;
  }
  bytes_ = reader_->len - reader_->pos;
  elements_ = 0;
  return Reply{static_cast<const redisReply*>(reply)};
}

void ReplyReader::check_unfinished() {
  if (bytes_ > max_reply_size) problem_ = too_large;
  const std::string_view unread{reader_->buf + reader_->pos, reader_->len - reader_->pos};
  const std::size_t line_end = unread.substr(0, max_line_size).find("\r\n");
  if (line_end == std::string_view::npos) {
    if (unread.size() > max_line_size) problem_ = "a line has no end";
  } else if (unfinished_type(*reader_) == REDIS_REPLY_STRING) {
    const auto announced = parse_number(unread.substr(0, line_end));
    if (!announced || *announced > static_cast<std::int64_t>(max_reply_size)) problem_ = too_large;
  }
}

}  // namespace latchkey::detail::redis
