#pragma once

#include <hiredis/hiredis.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace bench {

/// The baseline: one blocking hiredis connection, and the usual hand-written lock on it. Its token
/// is made once and its script only compares and deletes, so it does less than latchkey must.
class Raw {
 public:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;
  using Words = std::initializer_list<std::string_view>;

  /// Throws for TLS, Sentinel and lists of nodes, which plain hiredis can't reach.
  explicit Raw(const std::string& url);

  void send(Words words);
  /// Throws on an error reply.
  Reply receive();
  Reply call(Words words);

  /// Each of these sends; `receive` gives OK or nil, and 1 or 0.
  void send_acquire(std::string_view key) { send({"SET", key, token_, "NX", "PX", "30000"}); }
  void send_release(std::string_view key) { send({"EVALSHA", release_sha_, "1", key, token_}); }

  bool try_acquire(std::string_view key);
  void release(std::string_view key);
  void cycle(std::string_view key);

  [[nodiscard]] const std::string& token() const { return token_; }

 private:
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
  std::string token_;
  std::string release_sha_;
};

}  // namespace bench
