#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/backend.hpp>

namespace latchkey::detail::etcd {

using Revision = std::int64_t;
using LeaseId = std::int64_t;

/// A key, as etcd describes it.
struct Entry {
  std::string key;
  std::string value;
  Revision created = 0;
  Revision modified = 0;
  LeaseId lease = 0;
};

/// The fields that latchkey reads, from any of the gateway's answers. Absent ones are zero.
struct Reply {
  Revision revision = 0;
  bool succeeded = false;      ///< A transaction's comparison held.
  bool ranged = false;         ///< A transaction read a range, so no `entries` means no keys.
  std::vector<Entry> entries;  ///< Of a range, or of a watch's events.
  bool lease_missing = false;  ///< The request named a lease that has ended, and did nothing.
  LeaseId lease = 0;
  std::int64_t seconds = 0;  ///< The lease's TTL.
  bool watch_created = false;
  bool watch_ended = false;
  std::string token;
  Facts facts;  ///< Of a status or a list of members.
};

/// An error that the gateway sent.
struct Refusal {
  enum class Kind { other, lease_missing, needs_login, auth_disabled, forbidden };
  Kind kind = Kind::other;
  Fault fault;
};

/// Reads a 200 body, or one line of a watch; for any other status, the error in it.
std::variant<Reply, Refusal> parse_reply(long status, std::string_view body);

Fault unexpected_reply();

/// `text` as a JSON string.
std::string json_string(const std::string& text);
std::string to_base64(std::string_view bytes);

}  // namespace latchkey::detail::etcd
