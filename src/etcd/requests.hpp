#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/options.hpp>

#include "etcd/reply.hpp"

// The stored layout, and every request that latchkey sends to etcd.
//
// A contender for the lock `name` is a key `name/<lease ID in hex>`, and the oldest one holds it.
namespace latchkey::detail::etcd {

struct Request {
  std::string_view path;  ///< Under /v3/.
  std::string body;
  bool may_be_forbidden = false;  ///< A lack of permission counts as an empty reply.
  bool needs_leader = true;       ///< A member without a leader is to refuse it at once.
  std::string password = {};      ///< The one in its body.
};

std::string contender_key(std::string_view name, LeaseId lease);
/// False for the keys of a lock such as `name/child`, which lie in the same range.
bool contends_for(std::string_view name, std::string_view key);
/// Whether the last part of a key has the form of an ID that etcd made.
bool is_lease_id(std::string_view text);
/// etcd stores no latchkey token, so a contender is known by `<the end of its key>@<its create
/// revision>`, which no other grant shares.
std::string token_of(const Entry& entry);
/// Whether its lock has been broken.
bool is_marked(const Entry& entry);

/// How many keys a read of a lock's range asks for: at first, and when those were not enough.
/// Such reads leave the values out, since each may have 64 KiB.
inline constexpr std::size_t first_page = 2;
inline constexpr std::size_t full_page = 500;

namespace requests {

Request authenticate(const Credentials& credentials);
/// Answered only by a member that has a quorum, and only to a user who has logged in.
Request ping();
/// These two name the cluster, and any member answers them from what it knows itself.
Request status();
Request empty_transaction();
Request members();

Request grant(std::int64_t seconds);
Request keep_alive(LeaseId lease);
Request time_to_live(LeaseId lease);
Request revoke(LeaseId lease);

/// Puts `key` and succeeds if the lock's range is empty. It has no other branch, which the
/// gateway would spend time decoding in every uncontended cycle.
Request take(std::string_view name, std::string_view key, std::string_view owner, LeaseId lease);
/// Puts `key`, and reads the `first_page` newest keys.
Request join(std::string_view name, std::string_view key, std::string_view owner, LeaseId lease);
/// Reads the `first_page` newest keys.
Request peek(std::string_view name);
/// If `key` is as it was `created`, reads the newest keys older than `before`.
Request read_older(std::string_view name, std::string_view key, Revision created, Revision before,
                   std::size_t limit);
/// Deletes `key` if it is still the one that was `created`.
Request remove(std::string_view key, Revision created);
/// The same, and reads it first.
Request read_and_remove(std::string_view key, Revision created);
/// Deletes `key`, unless it has changed since `modified`.
Request remove_unchanged(std::string_view key, Revision modified);
/// Succeeds if none of the keys has changed since its `modified`. It writes nothing.
Request unchanged(const std::vector<Entry>& entries);
/// Marks the key as broken and reads it, if it is still the one that was `created`.
Request mark(const Entry& entry);
/// Attaches `key` to another lease, unless it has changed since `modified`.
Request move(std::string_view key, Revision modified, LeaseId lease);

/// Reads one key with its value and its lease. A revision of 0 is the present one.
Request get(std::string_view key, Revision at = 0);
/// The same for each of several keys, in their order.
Request get_each(const std::vector<Entry>& entries, Revision at);
/// Up to `limit` keys in their order, from `from` to before `end`. An empty `end` is no limit.
Request keys_between(std::string_view from, std::string_view end, std::size_t limit);
/// A `full_page` of the lock's range in key order, from the first key after `after`.
Request list(std::string_view name, std::string_view after, Revision at);
/// Streams the deletions in the lock's range, from now on.
Request watch(std::string_view name);

}  // namespace requests
}  // namespace latchkey::detail::etcd
