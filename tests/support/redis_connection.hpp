#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/socket.hpp"

struct redisReader;

namespace support {

/// A command and its arguments, which may hold any bytes.
using Command = std::vector<std::string>;

/// A RESP2 reply. It compares with text and integers: EXPECT_EQ(server.call({"GET", "k"}), "v").
struct Reply {
  /// `text` covers both status and bulk replies.
  enum class Type { nil, integer, text, error, array };

  Type type = Type::nil;
  std::int64_t integer = 0;
  std::string text = {};
  std::vector<Reply> elements = {};

  bool is_nil() const { return type == Type::nil; }
  bool is_error() const { return type == Type::error; }
  /// Whether this is text, or an error, that includes `part`.
  bool contains(std::string_view part) const { return text.find(part) != std::string::npos; }
  /// The text of each element of an array.
  std::vector<std::string> texts() const;
  const Reply& operator[](std::size_t index) const { return elements.at(index); }

  bool operator==(std::string_view other) const { return type == Type::text && text == other; }
  bool operator==(std::int64_t other) const { return type == Type::integer && integer == other; }
  /// Keeps a literal 0 from being taken for a null string.
  bool operator==(int other) const { return *this == std::int64_t{other}; }
};

std::ostream& operator<<(std::ostream& stream, const Reply& reply);

/// One blocking connection to Redis, for commands that need the same connection (MULTI, WAIT,
/// SUBSCRIBE). A failed connection, or silence for kPatience, gives an error reply. Not
/// thread-safe.
class RedisConnection {
 public:
  explicit RedisConnection(Fd socket);
  explicit RedisConnection(int port) : RedisConnection{connect_tcp(port)} {}

  /// Sends the command and reads one reply. Throws if that is an error.
  Reply call(const Command& command);
  /// The same, but an error is returned.
  Reply try_call(const Command& command);

  void send(const Command& command);
  Reply receive();

  const Fd& socket() const { return socket_; }

 private:
  Fd socket_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
};

/// Returns `reply`, unless it is an error: then throws std::runtime_error, naming `command`.
Reply checked(const Command& command, Reply reply);

}  // namespace support
