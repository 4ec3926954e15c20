#include "etcd/reply.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "etcd/errors.hpp"
#include "net/fence_base.hpp"

namespace latchkey::detail::etcd {
namespace {

using Json = nlohmann::json;

constexpr std::string_view base64_digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr int max_json_depth = 16;
/// Bounds the memory of a parsed reply, which is many times its text if the values are tiny.
constexpr int max_json_values = 200'000;
constexpr std::size_t max_members = 256;  // etcd advises at most seven.
constexpr std::int64_t max_lease_seconds = 1'000'000'000;

void require_of_reply(bool condition) {
  if (!condition) throw std::runtime_error{"not an etcd reply"};
}

/// Refuses JSON that is too deep or has too many values, before the parser allocates for it.
void check_json_limits(std::string_view json) {
  int depth = 0;
  int values = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '{' || c == '[') require_of_reply(++depth <= max_json_depth);
    if (c == '}' || c == ']') --depth;
    if (c == ',') require_of_reply(++values <= max_json_values);
  }
}

std::string from_base64(std::string_view text) {
  std::string bytes;
  std::size_t bits = 0;
  unsigned count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const std::size_t value = base64_digits.find(digit);
    require_of_reply(value != std::string_view::npos);
    bits = bits << 6U | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count & 0xFFU);
  }
  return bytes;
}

// The gateway leaves out a field that has its default value, so these give that for an absent one.

std::string text_in(const Json& object, const char* name) {
  const auto found = object.find(name);
  return found == object.end() ? std::string{} : found->get<std::string>();
}

bool flag_in(const Json& object, const char* name) {
  const auto found = object.find(name);
  return found != object.end() && found->get<bool>();
}

/// 64-bit numbers come as strings.
std::int64_t number_in(const Json& object, const char* name) {
  const auto found = object.find(name);
  if (found == object.end()) return 0;
  if (found->is_number_integer()) return found->get<std::int64_t>();
  const std::string_view text = found->get_ref<const std::string&>();
  const bool negative = text.starts_with('-');
  const std::int64_t number = parse_number(text.substr(negative ? 1 : 0)).value();
  return negative ? -number : number;
}

template <class Action>
void for_each_in(const Json& object, const char* name, const Action& action) {
  const auto found = object.find(name);
  if (found == object.end()) return;
  for (const Json& element : found->get_ref<const Json::array_t&>()) action(element);
}

Revision revision_in(const Json& object, const char* name) {
  const Revision revision = number_in(object, name);
  require_of_reply(revision >= 0 && revision < number_limit);
  return revision;
}

ClusterId cluster_in(const Json& header) {
  const std::string text = text_in(header, "cluster_id");
  ClusterId id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  require_of_reply(text.empty() || (error == std::errc{} && end == text.data() + text.size()));
  return id;
}

Entry entry_in(const Json& kv) {
  return {from_base64(text_in(kv, "key")), from_base64(text_in(kv, "value")),
          revision_in(kv, "create_revision"), revision_in(kv, "mod_revision"),
          number_in(kv, "lease")};
}

Facts facts_in(const Json& body) {
  Facts facts;
  if (body.contains("version")) {
    for (const char* name : {"version", "leader", "raftTerm", "dbSize"}) {
      facts[name] = text_in(body, name);
    }
    for (const char* name : {"cluster_id", "member_id", "revision"}) {
      facts[name] = text_in(body.at("header"), name);
    }
    if (flag_in(body, "isLearner")) facts["isLearner"] = "true";
  }
  for_each_in(body, "errors", [&facts](const Json& alarm) {
    std::string& errors = facts["errors"];
    errors += (errors.empty() ? "" : "; ") + alarm.get<std::string>();
  });
  if (const auto members = body.find("members"); members != body.end()) {
    const auto votes = [](const Json& member) { return !flag_in(member, "isLearner"); };
    facts["member_id"] = text_in(body.at("header"), "member_id");
    facts["members"] = std::to_string(members->size());
    facts["voters"] = std::to_string(std::count_if(members->begin(), members->end(), votes));
  }
  return facts;
}

Peer peer_in(const Json& member) {
  Peer peer{text_in(member, "ID"), text_in(member, "name"), {}, flag_in(member, "isLearner")};
  for_each_in(member, "clientURLs",
              [&](const Json& url) { peer.client_urls.push_back(url.get<std::string>()); });
  return peer;
}

Reply reply_in(const Json& body) {
  require_of_reply(body.at("header").is_object());
  Reply reply;
  reply.cluster = cluster_in(body.at("header"));
  reply.revision = revision_in(body.at("header"), "revision");
  reply.succeeded = flag_in(body, "succeeded");
  reply.lease = number_in(body, "ID");
  reply.seconds = std::clamp<std::int64_t>(number_in(body, "TTL"), 0, max_lease_seconds);
  reply.watch_created = flag_in(body, "created");
  reply.watch_ended = flag_in(body, "canceled");
  reply.token = text_in(body, "token");
  reply.serving =
      !body.contains("version") || (body.contains("leader") && !flag_in(body, "isLearner"));
  reply.facts = facts_in(body);
  for_each_in(body, "members", [&reply](const Json& member) {
    require_of_reply(reply.members.size() < max_members);
    reply.members.push_back(peer_in(member));
  });

  const auto add = [&reply](const Json& kv) { reply.entries.push_back(entry_in(kv)); };
  for_each_in(body, "kvs", add);
  for_each_in(body, "events", [&](const Json& event) { add(event.at("kv")); });
  for_each_in(body, "responses", [&](const Json& response) {
    const auto range = response.find("response_range");
    if (range == response.end()) return;
    reply.ranged = true;
    for_each_in(*range, "kvs", add);
  });
  return reply;
}

}  // namespace

Fault unexpected_reply() {
  return {Errc::unavailable, "the reply is not one that etcd would send; is this an etcd server?",
          true, true};
}

Failure foreign_cluster(const std::string& address) {
  return {Failure::Kind::other_cluster, outage(address + " now leads to another etcd cluster")};
}

Response parse_reply(int status, std::string_view body, std::string_view secret) try {
  check_json_limits(body);
  const Json json = Json::parse(body);
  const auto error = json.find("error");
  if (status == 200 && error == json.end()) {
    return reply_in(json.contains("result") ? json.at("result") : json);
  }
  // A stream wraps its error, and the name of the code differs between versions.
  const Json& details = error != json.end() && error->is_object() ? *error : json;
  const std::int64_t code = number_in(details, details.contains("code") ? "code" : "grpc_code");
  require_of_reply(code != 0);
  return grpc_failure(code, text_in(details, "message"), secret);
} catch (const std::exception&) {
  return http_failure(status, body, secret);
}

std::string to_hex(std::uint64_t number) {
  std::array<char, 16> digits{};
  return {digits.data(),
          std::to_chars(digits.data(), digits.data() + digits.size(), number, 16).ptr};
}

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_base64(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size() / 3 * 4 + 4);
  unsigned bits = 0;
  unsigned count = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<unsigned char>(byte);
    for (count += 8; count >= 6; count -= 6) text += base64_digits[bits >> (count - 6) & 0x3FU];
  }
  if (count > 0) text += base64_digits[bits << (6 - count) & 0x3FU];
  text.append((4 - text.size() % 4) % 4, '=');
  return text;
}

}  // namespace latchkey::detail::etcd
