#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <latchkey/detail/lock/backend.hpp>
#include <latchkey/detail/lock/listener.hpp>

#include "base/facts.hpp"

namespace latchkey::detail::etcd {

using Revision = std::int64_t;
using LeaseId = std::int64_t;
using ClusterId = std::uint64_t;

/// A key, as etcd describes it.
struct Entry {
  std::string key;
  std::string value;
  Revision created = 0;
  Revision modified = 0;
  LeaseId lease = 0;  ///< etcd 3.7 leaves it out of `keys_only` reads.
};

/// A member, as the cluster lists it.
struct Peer {
  std::string id;  ///< In decimal.
  std::string name;
  std::vector<std::string> client_urls;  ///< None until it has started.
  bool learner = false;
};

/// The fields that latchkey reads, from any of the gateway's answers. Absent ones are zero.
struct Reply {
  ClusterId cluster = 0;
  Revision revision = 0;
  bool succeeded = false;      ///< A transaction's comparison held.
  bool ranged = false;         ///< A transaction read a range, so no `entries` means no keys.
  std::vector<Entry> entries;  ///< Of a range, or of a watch's events.
  /// The request did nothing: its lease has ended, or it was for a cluster that the client has
  /// left.
  bool gone = false;
  LeaseId lease = 0;
  std::int64_t seconds = 0;  ///< The lease's TTL.
  bool watch_created = false;
  bool watch_ended = false;
  std::string token;
  bool auth_disabled = false;  ///< The answer to a login, from a cluster that needs none.
  bool serving = true;  ///< False in the status of a learner, or of a member without a leader.
  Facts facts;          ///< Of a status or a list of members.
  std::vector<Peer> members;
};

/// Why a request got no Reply, and so what to do next.
struct Failure {
  enum class Kind {
    request,        ///< Every member would refuse it.
    member,         ///< Another member may do better.
    no_connection,  ///< A new connection failed before it carried the request.
    other_cluster,  ///< The address leads to a cluster that is not ours.
    lease_missing,
    needs_login,
    auth_disabled,
    forbidden,
  };
  Kind kind = Kind::request;
  Fault fault;
};

/// How a request ended.
using Response = std::variant<Reply, Failure>;

/// Reads a 200 body, or one line of a watch; for any other status, the error in it. No message
/// repeats `secret`.
Response parse_reply(int status, std::string_view body, std::string_view secret = {});

Fault unexpected_reply();
Failure foreign_cluster(const std::string& address);

/// Lower case and unpadded, as etcd's tools print IDs.
std::string to_hex(std::uint64_t number);
/// `text` as a JSON string.
std::string json_string(const std::string& text);
std::string to_base64(std::string_view bytes);

}  // namespace latchkey::detail::etcd
