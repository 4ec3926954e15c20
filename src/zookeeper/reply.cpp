#include "zookeeper/reply.hpp"

#include <algorithm>

#include "net/fence_base.hpp"

namespace latchkey::detail::zookeeper {
namespace {

/// Once anything is wrong, it gives zeros and empty strings.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_{bytes} {}

  [[nodiscard]] bool good() const { return good_; }
  void require(bool condition) { good_ = good_ && condition; }

  std::string_view bytes(std::size_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, good_ ? count : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T number() {
    std::uint64_t value = 0;
    for (const char byte : bytes(sizeof(T))) value = value << 8U | static_cast<unsigned char>(byte);
    return static_cast<T>(value);
  }

  /// A length of -1 is Java's null.
  std::string_view text() {
    const auto length = number<std::int32_t>();
    return bytes(length == -1 ? 0 : static_cast<std::uint32_t>(length));
  }

 private:
  std::string_view rest_;
  bool good_ = true;
};

void read_stat(Reader& in, Reply& reply) {
  reply.created = in.number<std::int64_t>();
  in.bytes(16);  // mzxid and ctime.
  reply.modified = Millis{in.number<std::int64_t>()};
  in.bytes(8);  // The versions of the data and of the children.
  reply.acl_changed = in.number<std::int32_t>() != 0;
  reply.ephemeral = in.number<std::int64_t>() != 0;
  in.bytes(4);  // dataLength.
  reply.children = in.number<std::uint32_t>();
  in.bytes(8);  // pzxid.
}

void read_name(Reader& in, Reply& reply) {
  reply.names.emplace_back(in.text());
  in.require(reply.names.size() <= max_names_in_reply);
}

void read_multi(Reader& in, Reply& reply) {
  reply.from_quorum = true;
  while (in.good()) {
    const auto op = in.number<Op>();
    const bool last = in.number<std::uint8_t>() != 0;
    in.bytes(4);  // The status, which an error's body repeats.
    if (last) return;
    if (op == Op::error) {
      // The parts before the one that failed say `ok`.
      const auto status = in.number<Status>();
      if (reply.ok()) reply.status = status;
    } else if (op == Op::create || op == Op::create_with_stat) {
      read_name(in, reply);
    } else {
      in.require(op == Op::set_data || op == Op::remove || op == Op::check);
    }
    if (op == Op::create_with_stat || op == Op::set_data) read_stat(in, reply);
  }
}

void read_session(Reader& in, Reply& reply) {
  in.require(in.number<std::int32_t>() == 0);  // The protocol's version.
  reply.session_timeout = Millis{in.number<std::int32_t>()};
  reply.session = in.number<std::int64_t>();
  reply.password = in.text();
  in.require(reply.session_timeout >= Millis::zero() && reply.password.size() <= 1024);
}

void read_body(Op op, Reader& in, Reply& reply) {
  if (reply.xid == watch_xid) {
    in.bytes(8);  // What has happened, and the connection's state.
    read_name(in, reply);
  } else if (op == Op::multi) {
    in.require(reply.zxid >= 0 && reply.zxid < number_limit);
    read_multi(in, reply);
  } else if (op == Op::get_data || op == Op::exists) {
    if (op == Op::get_data) reply.data = in.text();
    read_stat(in, reply);
  } else if (op == Op::get_children) {
    for (auto left = in.number<std::uint32_t>(); left > 0 && in.good(); --left) {
      read_name(in, reply);
    }
  }
}

}  // namespace

Result<std::optional<std::string_view>> take_message(std::string_view& input) {
  Reader in{input};
  const auto length = in.number<std::uint32_t>();
  if (length > max_reply_size) {
    return outage("the server is not ZooKeeper, or its reply is longer than 16 MiB", true);
  }
  const std::string_view message = in.bytes(length);
  if (!in.good()) return std::nullopt;
  input.remove_prefix(sizeof length + length);
  return message;
}

std::optional<Reply> decode(Op op, std::string_view message) {
  Reader in{message};
  Reply reply;
  if (op == Op::connect) {
    read_session(in, reply);
  } else {
    reply.xid = in.number<std::int32_t>();
    reply.zxid = in.number<std::int64_t>();
    reply.status = in.number<Status>();
    if (reply.ok()) read_body(op, in, reply);
  }
  if (!in.good()) return std::nullopt;
  return reply;
}

Millis Reply::time_left(Millis length) const {
  const auto now = std::chrono::floor<Millis>(std::chrono::system_clock::now().time_since_epoch());
  return length - (now - std::clamp(modified, now - length, now));
}

}  // namespace latchkey::detail::zookeeper
