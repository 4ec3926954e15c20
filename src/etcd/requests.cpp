#include "etcd/requests.hpp"

// Only base64 and numbers are spliced into these texts, so nothing in them needs escaping.
namespace latchkey::detail::etcd {
namespace {

std::string field(const char* name, const std::string& value) {
  return std::string{'"'}.append(name).append(R"(":")").append(value).append(1, '"');
}

std::string bytes_field(const char* name, std::string_view bytes) {
  return field(name, to_base64(bytes));
}

template <class Number>
std::string number_field(const char* name, Number number) {
  return field(name, std::to_string(number));
}

std::string key_field(std::string_view key) {
  return bytes_field("key", key);
}

std::string range_end_field(std::string_view name) {
  return bytes_field("range_end", std::string{name} + '0');  // The byte after '/'.
}

std::string range_fields(std::string_view name) {
  return key_field(std::string{name} + '/') + ',' + range_end_field(name);
}

std::string created_at(const std::string& key, Revision revision) {
  return R"({"target":"CREATE",)" + key + ',' + number_field("create_revision", revision) + '}';
}

std::string modified_at(const std::string& key, Revision revision) {
  return R"({"target":"MOD",)" + key + ',' + number_field("mod_revision", revision) + '}';
}

std::string read_of(const std::string& key) {
  return R"({"request_range":{)" + key + "}}";
}

std::string delete_of(const std::string& key) {
  return R"({"request_delete_range":{)" + key + "}}";
}

/// It names the create revision, so no owner can have that value.
std::string mark_for(const Entry& entry) {
  return "broken: " + token_of(entry);
}

std::string newest_in(const std::string& range, std::size_t limit) {
  return R"({"request_range":{"sort_order":"DESCEND","sort_target":"CREATE","keys_only":true,)" +
         range + ',' + number_field("limit", limit) + "}}";
}

std::string put_of(std::string_view key, std::string_view owner, LeaseId lease) {
  return R"({"request_put":{)" + key_field(key) + ',' +
         (owner.empty() ? "" : bytes_field("value", owner) + ',') + number_field("lease", lease) +
         "}}";
}

Request transaction(const std::string& compare, const std::string& success) {
  return {"kv/txn", R"({"compare":[)" + compare + R"(],"success":[)" + success + "]}"};
}

Request about_lease(std::string_view path, LeaseId lease) {
  return {path, '{' + number_field("ID", lease) + '}'};
}

}  // namespace

std::string contender_key(std::string_view name, LeaseId lease) {
  return std::string{name}.append("/").append(to_hex(static_cast<std::uint64_t>(lease)));
}

bool contends_for(std::string_view name, std::string_view key) {
  return key.starts_with(name) && key.rfind('/') == name.size();
}

bool is_lease_id(std::string_view text) {
  return text.size() >= 10 && text.size() <= 16 &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string token_of(const Entry& entry) {
  return entry.key.substr(entry.key.rfind('/') + 1) + '@' + std::to_string(entry.created);
}

bool is_marked(const Entry& entry) {
  return entry.value == mark_for(entry);
}

namespace requests {

Request authenticate(const Credentials& credentials) {
  return {.path = "auth/authenticate",
          .body = R"({"name":)" + json_string(credentials.username) + R"(,"password":)" +
                  json_string(credentials.password) + '}',
          .password = credentials.password};
}

Request ping() {
  return {"kv/range", get("latchkey:{ping}").body, true};
}

Request status() {
  return {.path = "maintenance/status", .body = "{}", .needs_leader = false};
}

Request empty_transaction() {
  return {.path = "kv/txn", .body = "{}", .needs_leader = false};
}

Request members() {
  return {.path = "cluster/member/list", .body = "{}", .needs_leader = false};
}

Request grant(std::int64_t seconds) {
  return {"lease/grant", '{' + number_field("TTL", seconds) + '}'};
}

Request keep_alive(LeaseId lease) {
  return about_lease("lease/keepalive", lease);
}

Request time_to_live(LeaseId lease) {
  return about_lease("lease/timetolive", lease);
}

Request revoke(LeaseId lease) {
  return about_lease("lease/revoke", lease);
}

// A comparison's default is that the version is 0, which it is only for keys that don't exist.
Request take(std::string_view name, std::string_view key, std::string_view owner, LeaseId lease) {
  return transaction('{' + range_fields(name) + '}', put_of(key, owner, lease));
}

Request join(std::string_view name, std::string_view key, std::string_view owner, LeaseId lease) {
  return transaction({},
                     put_of(key, owner, lease) + ',' + newest_in(range_fields(name), first_page));
}

Request peek(std::string_view name) {
  return transaction({}, newest_in(range_fields(name), first_page));
}

Request read_older(std::string_view name, std::string_view key, Revision created, Revision before,
                   std::size_t limit) {
  const std::string older = number_field("max_create_revision", before - 1);
  return transaction(modified_at(key_field(key), created),
                     newest_in(range_fields(name) + ',' + older, limit));
}

Request remove(std::string_view key, Revision created) {
  const std::string target = key_field(key);
  return transaction(created_at(target, created), delete_of(target));
}

Request read_and_remove(std::string_view key, Revision created) {
  const std::string target = key_field(key);
  return transaction(created_at(target, created), read_of(target) + ',' + delete_of(target));
}

Request remove_unchanged(std::string_view key, Revision modified) {
  const std::string target = key_field(key);
  return transaction(modified_at(target, modified), delete_of(target));
}

Request unchanged(const std::vector<Entry>& entries) {
  std::string compares;
  for (const Entry& entry : entries) {
    if (!compares.empty()) compares += ',';
    compares += modified_at(key_field(entry.key), entry.modified);
  }
  return transaction(compares, {});
}

Request mark(const Entry& entry) {
  const std::string target = key_field(entry.key);
  return transaction(created_at(target, entry.created),
                     R"({"request_put":{"ignore_lease":true,)" + target + ',' +
                         bytes_field("value", mark_for(entry)) + "}}," + read_of(target));
}

Request move(std::string_view key, Revision modified, LeaseId lease) {
  const std::string target = key_field(key);
  return transaction(modified_at(target, modified), R"({"request_put":{"ignore_value":true,)" +
                                                        target + ',' +
                                                        number_field("lease", lease) + "}}");
}

Request get(std::string_view key, Revision at) {
  return {"kv/range",
          '{' + key_field(key) + (at == 0 ? "" : ',' + number_field("revision", at)) + '}'};
}

Request get_each(const std::vector<Entry>& entries, Revision at) {
  std::string reads;
  for (const Entry& entry : entries) {
    if (!reads.empty()) reads += ',';
    reads.append(R"({"request_range":)").append(get(entry.key, at).body).append("}");
  }
  return transaction({}, reads);
}

Request keys_between(std::string_view from, std::string_view end, std::size_t limit) {
  constexpr std::string_view open{"\0", 1};  // etcd's way to write the first key, or no end.
  return {"kv/range", R"({"keys_only":true,)" + key_field(from.empty() ? open : from) + ',' +
                          bytes_field("range_end", end.empty() ? open : end) + ',' +
                          number_field("limit", limit) + '}'};
}

Request list(std::string_view name, std::string_view after, Revision at) {
  const std::string from = after.empty() ? std::string{name} + '/' : std::string{after} + '\0';
  return {"kv/range", R"({"keys_only":true,)" + key_field(from) + ',' + range_end_field(name) +
                          ',' + number_field("limit", full_page) + ',' +
                          number_field("revision", at) + '}'};
}

Request watch(std::string_view name) {
  return {"watch", R"({"create_request":{"filters":["NOPUT"],)" + range_fields(name) + "}}"};
}

}  // namespace requests
}  // namespace latchkey::detail::etcd
