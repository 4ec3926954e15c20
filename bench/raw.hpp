#pragma once

#include <hiredis/hiredis.h>

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace bench {

/// The baseline: one blocking hiredis connection, with SET NX PX and a plain compare-and-delete
/// script.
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

  /// One lock's key, and its latest token.
  struct Name {
    Name(const std::string& prefix, const std::string& name);

    std::string key;
    std::string token;
  };

  /// Each of these sends; `receive` gives OK or nil, and 1 or 0.
  void send_acquire(Name& name);
  void send_release(const Name& name);

  bool try_acquire(Name& name);
  void release(const Name& name);
  void cycle(Name& name);

 private:
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
  std::string release_sha_;
};

}  // namespace bench
