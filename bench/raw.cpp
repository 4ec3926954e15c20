#include "raw.hpp"

#include <array>
#include <stdexcept>

#include "harness.hpp"
#include "redis/url/config.hpp"

namespace bench {

namespace redis = latchkey::detail::redis;

Raw::Raw(const std::string& url) : context_{nullptr, redisFree} {
  const auto config = redis::Config::parse(url, {});
  require(!config.tls && config.service.empty() && config.endpoints.size() == 1,
          "one server without TLS, for the raw hiredis baseline");
  const auto& [host, port] = config.endpoints.front();
  context_.reset(port == 0 ? redisConnectUnix(host.c_str()) : redisConnect(host.c_str(), port));
  require(context_ && context_->err == 0, "a server that accepts connections");
  if (const auto& login = config.credentials) {
    call({"AUTH", login->username.empty() ? "default" : login->username, login->password});
  }
  if (config.database != 0) call({"SELECT", std::to_string(config.database)});
  release_sha_ = call({"SCRIPT", "LOAD",
                       "if redis.call('GET', KEYS[1]) == ARGV[1] then "
                       "return redis.call('DEL', KEYS[1]) end return 0"})
                     ->str;
}

void Raw::send(Words words) {
  std::array<const char*, 8> data{};
  std::array<std::size_t, 8> sizes{};
  std::size_t count = 0;
  for (const std::string_view word : words) {
    data.at(count) = word.data();
    sizes.at(count++) = word.size();
  }
  redisAppendCommandArgv(context_.get(), static_cast<int>(count), data.data(), sizes.data());
}

Raw::Reply Raw::receive() {
  void* raw = nullptr;
  if (redisGetReply(context_.get(), &raw) != REDIS_OK) throw std::runtime_error{context_->errstr};
  Reply reply{static_cast<redisReply*>(raw), freeReplyObject};
  if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error{reply->str};
  return reply;
}

Raw::Reply Raw::call(Words words) {
  send(words);
  return receive();
}

Raw::Name::Name(const std::string& prefix, const std::string& name)
    : key{prefix + name}, token{latchkey::detail::random_uuid()} {}

void Raw::send_acquire(Name& name) {
  name.token = latchkey::detail::random_uuid();
  send({"SET", name.key, name.token, "NX", "PX", "30000"});
}

void Raw::send_release(const Name& name) {
  send({"EVALSHA", release_sha_, "1", name.key, name.token});
}

bool Raw::try_acquire(Name& name) {
  send_acquire(name);
  return receive()->type == REDIS_REPLY_STATUS;
}

void Raw::release(const Name& name) {
  send_release(name);
  require(receive()->integer == 1, "a release");
}

void Raw::cycle(Name& name) {
  require(try_acquire(name), "a free lock");
  release(name);
}

}  // namespace bench
