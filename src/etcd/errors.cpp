#include "etcd/errors.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace latchkey::detail::etcd {
namespace {

using Kind = Failure::Kind;

enum GrpcCode : std::int64_t {
  cancelled = 1,
  unknown = 2,
  deadline_exceeded = 4,
  permission_denied = 7,
  aborted = 10,
  internal = 13,
  unavailable = 14,
  unauthenticated = 16,
};

struct KnownError {
  std::string_view text;
  Kind kind;
  Errc code;  ///< With `unavailable`, it may pass.
  std::string_view remedy = {};
  bool may_have_run = false;
  Reason reason = Reason::other;
};

/// From etcd's `rpctypes`. They go by their text, since some have changed their code between
/// versions, and many share one.
constexpr auto known_errors = std::to_array<KnownError>({
    {"lease not found", Kind::lease_missing, Errc::refused},
    {"authentication is not enabled", Kind::auth_disabled, Errc::denied},
    {"authentication failed", Kind::request, Errc::denied, "check the user and password"},
    {"user name is empty", Kind::needs_login, Errc::denied,
     "etcd needs a user and a password: write etcd://user:password@host"},
    {"user name not found", Kind::needs_login, Errc::denied},
    {"invalid auth token", Kind::needs_login, Errc::denied},
    {"auth store is old", Kind::needs_login, Errc::denied},
    {"permission denied", Kind::forbidden, Errc::denied,
     "the user needs readwrite on the keys under the lock's name"},
    {"too many requests", Kind::member, Errc::unavailable},
    {"etcdserver: no leader", Kind::member, Errc::unavailable},
    {"etcdserver: not leader", Kind::member, Errc::unavailable},
    {"etcdserver: not capable", Kind::member, Errc::unavailable},
    {"not supported for learner", Kind::member, Errc::unavailable,
     "list the cluster's voting members in the URL"},
    {"required revision has been compacted", Kind::request, Errc::unavailable},
    {"required revision is a future revision", Kind::request, Errc::unavailable},
    // The write that raises the alarm is applied, and reported as refused.
    {"database space exceeded", Kind::request, Errc::refused,
     "compact and defragment etcd, and disarm its alarm", true, Reason::full},
    {"corrupt cluster", Kind::request, Errc::refused,
     "repair the member that etcd's alarm names, and disarm it", true},
    {"request is too large", Kind::request, Errc::refused,
     "use a shorter name or owner, or raise etcd's --max-request-bytes"},
    {"too many operations in txn request", Kind::request, Errc::refused,
     "raise etcd's --max-txn-ops to its default"},
});

/// An echo may be escaped or cut short, so any four bytes of the secret count.
bool repeats(std::string_view text, std::string_view secret) {
  const std::size_t length = std::min<std::size_t>(secret.size(), 4);
  for (std::size_t at = 0; length > 0 && at + length <= text.size(); ++at) {
    if (secret.find(text.substr(at, length)) != std::string_view::npos) return true;
  }
  return false;
}

std::string shown(std::string_view text, std::string_view secret) {
  text = text.substr(0, std::min<std::size_t>(text.find('\n'), 160));
  return repeats(text, secret) ? "(its text is left out, since it may repeat a secret)"
                               : quote(text, Begins::anywhere);
}

}  // namespace

Failure grpc_failure(std::int64_t code, std::string_view message, std::string_view secret) {
  for (const KnownError& known : known_errors) {
    if (message.find(known.text) == std::string_view::npos) continue;
    std::string cause{known.text};
    if (!known.remedy.empty()) cause.append("; ").append(known.remedy);
    return {known.kind,
            {known.code, std::move(cause), known.code == Errc::unavailable, known.may_have_run,
             known.reason}};
  }
  const std::string cause = "gRPC error " + std::to_string(code) + ' ' + shown(message, secret);
  switch (code) {
    case unauthenticated:
      return {Kind::needs_login, {Errc::denied, cause}};
    case permission_denied:
      return {Kind::forbidden, {Errc::denied, cause}};
    case cancelled:
    case unknown:
    case deadline_exceeded:
    case aborted:
    case internal:
    case unavailable:
      return {Kind::member, outage(cause, true)};
    default:  // Nothing says that it did not run, so the caller cleans up.
      return {Kind::request, {Errc::refused, cause, false, true}};
  }
}

Failure http_failure(int status, std::string_view body, std::string_view secret) {
  if (status == 200) return {Kind::member, unexpected_reply()};
  const std::string cause = "HTTP status " + std::to_string(status) + ' ' + shown(body, secret);
  if (status >= 500 || status == 408 || status == 429) return {Kind::member, outage(cause, true)};
  if (status == 401 || status == 403) return {Kind::member, {Errc::denied, cause}};
  const char* remedy = status == 404 ? "; is it etcd 3.4 or later, with enable-grpc-gateway?" : "";
  return {Kind::member, {Errc::refused, cause + remedy}};
}

}  // namespace latchkey::detail::etcd
