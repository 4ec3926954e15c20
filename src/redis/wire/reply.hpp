#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/base/fault.hpp>

#include "base/facts.hpp"
#include "redis/wire/reply_limits.hpp"

struct redisReply;
struct redisReader;

namespace latchkey::detail::redis {

/// A view of one reply, valid during the call that it is passed to. Asking for the wrong type, or
/// for an element that is not there, gives nothing; so no reply can make its reader crash.
class Reply {
 public:
  Reply() = default;
  explicit Reply(const redisReply* reply) : reply_{reply} {}

  [[nodiscard]] bool is_nil() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] std::optional<std::int64_t> integer() const;
  /// A bulk string or a status.
  [[nodiscard]] std::optional<std::string_view> text() const;
  [[nodiscard]] std::optional<std::string_view> error() const;
  [[nodiscard]] std::size_t size() const;
  Reply operator[](std::size_t index) const;

 private:
  const redisReply* reply_ = nullptr;
};

/// For a well-formed reply that the request can't have produced.
Fault unexpected_reply();

/// A value from a flat list of names and values; empty if it is not there.
std::string_view field_in(Reply pairs, std::string_view name);

/// The `name:value` lines of INFO.
Facts parse_info(std::string_view text);

/// Throws `unsupported` if the linked hiredis lays out replies otherwise than the header that this
/// was compiled with. hiredis has no call that gives its version.
void check_hiredis();

/// hiredis' parser, with limits on size and depth so that no server can exhaust memory or the
/// stack.
class ReplyReader {
 public:
  ReplyReader();

  void feed(std::string_view bytes);
  /// The next whole reply, valid until the next call. After none, see `problem`.
  std::optional<Reply> next();
  /// Why the stream can't be read any further; empty while it can.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  std::size_t fed_ = 0;  // To this `reader_`.
  ReplyLimits limits_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  std::unique_ptr<void, void (*)(void*)> last_;
  std::string problem_;
};

}  // namespace latchkey::detail::redis
