// Any bytes go through the reader, and each reply through every decoder.

#include <cstdint>
#include <string>

#include "redis/admin/inspect_reply.hpp"
#include "redis/cluster/slot_map.hpp"
#include "redis/commands/answers.hpp"
#include "redis/topology/announced.hpp"
#include "redis/wire/server_error.hpp"
#include "require.hpp"

namespace {

using namespace latchkey::detail;
using namespace latchkey::detail::redis;
using fuzz::require;

void check_endpoint(const Endpoint& endpoint) {
  require(endpoint.port != 0, "no server can point a client at a Unix socket");
  require(!endpoint.host.empty() && endpoint.host.find('\0') == std::string::npos,
          "a host is a C string");
  fuzz::require_printable(endpoint.text());
}

void check_error(std::string_view text, const Endpoint& server) {
  const Fault fault = ServerError::parse(text).fault;
  fuzz::require_printable(fault.cause);
  require(fault.cause.size() < 2000, "messages are short");
  if (const auto target = redirection_in(text, server)) check_endpoint(*target);
}

void check_answer(Reply reply, bool fencing, bool wait) {
  RedisClaim claim{{"job", "token", "", {.fencing = fencing}}};
  const Result<Answer> result = answer_in(reply, claim, {.wait = wait, .contended = wait});
  const Answer* answer = std::get_if<Answer>(&result);
  if (answer == nullptr) return fuzz::require_printable(std::get<Fault>(result).cause);
  require(!answer->granted || !fencing || answer->fence > 0, "a fenced grant has a fence");
  require(
      (!wait || answer->probe_after > Duration::zero()) && answer->probe_after <= probe_interval,
      "a waiter neither spins nor sleeps for long");
}

void check_lock_info(Reply reply) {
  const auto result = inspected_in(reply);
  const auto* info = std::get_if<latchkey::LockInfo>(&result);
  if (info == nullptr) return;
  require(info->permits >= 0 && info->remaining.value_or(Millis{}) >= Millis{},
          "nothing is negative");
  require(info->kind != latchkey::LockInfo::Kind::free || reply[0].integer() == 0,
          "a lock is free only if the server says so");
}

void check_slot_map(Reply reply, const Endpoint& server) {
  const SlotMap map = slot_map_in(reply, server);
  int slots = 0;
  for (const auto& range : map.ranges) {
    require(range.first <= range.last && range.last < slot_count, "a range is within the slots");
    check_endpoint(range.primary);
    slots += range.last - range.first + 1;
  }
  require(slots <= slot_count && map.members.size() <= max_cluster_size, "the map is bounded");
}

void check_reply(Reply reply) {
  const Endpoint server{"server", 6379};
  if (const auto text = reply.error()) check_error(*text, server);
  if (const auto text = reply.text()) parse_info(*text);
  check_answer(reply, false, false);
  check_answer(reply, true, true);
  check_lock_info(reply);
  check_slot_map(reply, server);
}

/// Returns how many replies there were.
std::size_t read_in_pieces(std::string_view bytes, std::size_t piece, void (*visit)(Reply)) {
  ReplyReader reader;
  std::size_t replies = 0;
  for (std::size_t at = 0; at < bytes.size(); at += piece) {
    reader.feed(bytes.substr(at, piece));
    for (; const auto reply = reader.next(); ++replies) visit(*reply);
  }
  fuzz::require_printable(reader.problem());
  return replies;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes{reinterpret_cast<const char*>(data), size};
  require(
      read_in_pieces(bytes, size, check_reply) == read_in_pieces(bytes, size % 7 + 1, [](Reply) {}),
      "how the bytes arrive makes no difference");
  return 0;
}
