#include "support/redis_connection.hpp"

#include <hiredis/hiredis.h>

#include <iomanip>
#include <ostream>
#include <span>
#include <stdexcept>

namespace support {
namespace {

Reply convert(const redisReply& raw) {
  switch (raw.type) {
    case REDIS_REPLY_NIL:
      return {};
    case REDIS_REPLY_INTEGER:
      return {.type = Reply::Type::integer, .integer = raw.integer};
    case REDIS_REPLY_ERROR:
      return {.type = Reply::Type::error, .text = std::string(raw.str, raw.len)};
    case REDIS_REPLY_ARRAY: {
      Reply array{.type = Reply::Type::array};
      for (const redisReply* element : std::span{raw.element, raw.elements}) {
        array.elements.push_back(convert(*element));
      }
      return array;
    }
    default:
      return {.type = Reply::Type::text, .text = std::string(raw.str, raw.len)};
  }
}

}  // namespace

std::vector<std::string> Reply::texts() const {
  std::vector<std::string> result;
  result.reserve(elements.size());
  for (const Reply& element : elements) result.push_back(element.text);
  return result;
}

std::ostream& operator<<(std::ostream& stream, const Reply& reply) {
  switch (reply.type) {
    case Reply::Type::nil:
      return stream << "(nil)";
    case Reply::Type::integer:
      return stream << reply.integer;
    case Reply::Type::text:
      return stream << std::quoted(reply.text);
    case Reply::Type::error:
      return stream << "(error) " << reply.text;
    case Reply::Type::array:
      break;
  }
  stream << '[';
  for (const Reply& element : reply.elements) stream << ' ' << element;
  return stream << " ]";
}

RedisConnection::RedisConnection(Fd socket)
    : socket_{std::move(socket)}, reader_{redisReaderCreate(), redisReaderFree} {}

Reply RedisConnection::call(const Command& command) {
  return checked(command, try_call(command));
}

Reply RedisConnection::try_call(const Command& command) {
  send(command);
  return receive();
}

void RedisConnection::send(const Command& command) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const auto& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* bytes = nullptr;
  const auto size =
      redisFormatCommandArgv(&bytes, static_cast<int>(words.size()), words.data(), sizes.data());
  if (size < 0) throw std::bad_alloc{};
  send_all(socket_, {bytes, static_cast<std::size_t>(size)});  // receive() reports a failure
  redisFreeCommand(bytes);
}

Reply RedisConnection::receive() {
  void* raw = nullptr;
  while (redisReaderGetReply(reader_.get(), &raw) == REDIS_OK) {
    if (raw != nullptr) {
      const std::unique_ptr<void, void (*)(void*)> owner{raw, freeReplyObject};
      return convert(*static_cast<redisReply*>(raw));
    }
    const std::string bytes = receive_some(socket_);
    if (bytes.empty()) return {.type = Reply::Type::error, .text = "no answer"};
    redisReaderFeed(reader_.get(), bytes.data(), bytes.size());
  }
  return {.type = Reply::Type::error, .text = reader_->errstr};
}

Reply checked(const Command& command, Reply reply) {
  if (reply.is_error()) throw std::runtime_error(command.at(0) + " failed: " + reply.text);
  return reply;
}

}  // namespace support
