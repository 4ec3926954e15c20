#include "zookeeper/requests.hpp"

#include <algorithm>
#include <type_traits>

namespace latchkey::detail::zookeeper {
namespace {

constexpr std::int32_t any_version = -1;

template <class Field>
void put(std::string& out, const Field& field) {
  if constexpr (std::is_convertible_v<Field, std::string_view>) {
    const std::string_view text{field};
    put(out, static_cast<std::int32_t>(text.size()));
    out.append(text);
  } else {
    for (std::size_t byte = sizeof field; byte-- > 0;) {
      out += static_cast<char>(static_cast<std::uint64_t>(field) >> (8 * byte));
    }
  }
}

/// Each number takes as many bytes as its type.
template <class... Fields>
std::string record(const Fields&... fields) {
  std::string out;
  (put(out, fields), ...);
  return out;
}

enum class Permissions : std::int32_t { read = 1, all = 31 };

std::string for_anyone(Permissions permissions) {
  return record(permissions, std::string_view{"world"}, std::string_view{"anyone"});
}

}  // namespace

std::string Request::frame(std::int32_t xid) const {
  return record(op == Op::connect ? body : record(xid, op) + body);
}

namespace requests {

// A server refuses a client that has seen a later zxid than its own, which it would do for ever
// after losing its data. So this claims to have seen none, and Session waits for a write instead.
Request connect(Millis timeout, std::int64_t session, std::string_view password) {
  constexpr std::int32_t protocol_version = 0;
  constexpr std::int64_t last_zxid_seen = 0;
  constexpr bool accept_read_only = false;
  return {Op::connect,
          record(protocol_version, last_zxid_seen, static_cast<std::int32_t>(timeout.count()),
                 session, password, accept_read_only)};
}

Request log_in(const Credentials& credentials) {
  constexpr std::int32_t unused = 0;
  return {Op::auth, record(unused, std::string_view{"digest"},
                           credentials.username + ':' + credentials.password)};
}

Request sync() {
  return {Op::sync, record(std::string_view{"/"})};
}

Request get_children(std::string_view path) {
  constexpr bool watch = false;
  return {Op::get_children, record(path, watch)};
}

Request get_data(std::string_view path, bool watch) {
  return {Op::get_data, record(path, watch)};
}

Request exists(std::string_view path) {
  constexpr bool watch = false;
  return {Op::exists, record(path, watch)};
}

Request make_read_only(std::string_view path) {
  constexpr std::int32_t acl_entries = 1;
  return {Op::set_acl,
          record(path, acl_entries) + for_anyone(Permissions::read) + record(any_version)};
}

Request multi(const std::vector<Request>& parts) {
  const auto header = [](Op op, bool last) { return record(op, last, std::int32_t{-1}); };
  std::string body;
  for (const Request& part : parts) body.append(header(part.op, false)).append(part.body);
  return {Op::multi, body + header(Op::error, true)};
}

Request create(std::string_view path, std::string_view data, NodeKind kind, Acl acl) {
  // The server puts the connection's identities in the place of "auth".
  const std::string entries = acl == Acl::open
                                  ? record(std::int32_t{1}) + for_anyone(Permissions::all)
                                  : record(std::int32_t{2}, Permissions::all,
                                           std::string_view{"auth"}, std::string_view{}) +
                                        for_anyone(Permissions::read);
  return {kind == NodeKind::container ? Op::create_container : Op::create,
          record(path, data) + entries + record(kind)};
}

Request remove(std::string_view path) {
  return {Op::remove, record(path, any_version)};
}

Request set_data(std::string_view path, std::string_view data) {
  return {Op::set_data, record(path, data, any_version)};
}

Request check(std::string_view path) {
  return {Op::check, record(path, any_version)};
}

Request check_unwritten(std::string_view path) {
  return {Op::check, record(path, std::int32_t{0})};
}

std::vector<Request> for_each(const std::vector<std::string>& paths,
                              Request (*make)(std::string_view)) {
  std::vector<Request> all(paths.size());
  std::ranges::transform(paths, all.begin(), make);
  return all;
}

}  // namespace requests
}  // namespace latchkey::detail::zookeeper
