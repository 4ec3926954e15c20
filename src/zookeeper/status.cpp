#include "zookeeper/status.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace latchkey::detail::zookeeper {
namespace {

enum class Kind {
  refused,     ///< It didn't run, and would fail again.
  denied,      ///< The same, for lack of permission.
  bad_login,   ///< The same, and the server closes the connection.
  passing,     ///< It didn't run, and may succeed next time.
  bad_server,  ///< It may have run, and another connection may do better.
  unknown,     ///< It may have run, and nothing says that it would succeed.
};

struct Meaning {
  std::int32_t code;
  std::string_view name;
  Kind kind;
  std::string_view cause;
};

constexpr std::string_view server_trouble = "the server has failed; see its log";
constexpr std::string_view session_gone = "the server no longer serves this session";
constexpr std::string_view too_slow = "the server did not finish the request in time";
constexpr std::string_view keeps_changing = "another client keeps changing it";
constexpr std::string_view not_understood = "the server did not understand the request";
constexpr std::string_view reconfiguring = "the ensemble's members are being changed";
constexpr std::string_view other_login =
    "the server wants another login; latchkey has digest and TLS, not SASL";

/// All of `KeeperException.Code`, as of ZooKeeper 3.8.
constexpr auto meanings = std::to_array<Meaning>({
    {-1, "SystemError", Kind::bad_server, server_trouble},
    {-2, "RuntimeInconsistency", Kind::bad_server, server_trouble},
    {-3, "DataInconsistency", Kind::bad_server, server_trouble},
    {-4, "ConnectionLoss", Kind::bad_server, session_gone},
    {-5, "MarshallingError", Kind::unknown,
     "the server could not read the request, or failed on it; it must be ZooKeeper 3.5 or later"},
    {-6, "Unimplemented", Kind::refused,
     "the server lacks that request; it must be ZooKeeper 3.5 or later"},
    {-7, "OperationTimeout", Kind::bad_server, too_slow},
    {-8, "BadArguments", Kind::refused, "the server doesn't take that path; use another name"},
    {-12, "UnknownSession", Kind::bad_server, session_gone},
    {-13, "NewConfigNoQuorum", Kind::passing, reconfiguring},
    {-14, "ReconfigInProgress", Kind::passing, reconfiguring},
    {-100, "APIError", Kind::unknown, not_understood},
    {-101, "NoNode", Kind::passing, "it keeps being created and deleted"},
    {-102, "NoAuth", Kind::denied,
     "its ACL or a parent's doesn't allow it; check the user and password, and to share a lock "
     "between users, give each URL acl=open"},
    {-103, "BadVersion", Kind::passing, keeps_changing},
    {-108, "NoChildrenForEphemerals", Kind::refused,
     "it or a parent is an ephemeral node; use another name"},
    {-110, "NodeExists", Kind::passing, "it keeps being created and deleted"},
    {-111, "NotEmpty", Kind::refused, "a node that is to be deleted has children"},
    // A follower also says this where its leader would say EphemeralOnLocalSession.
    {-112, "SessionExpired", Kind::bad_server,
     "the server no longer serves this session; if that goes on, check that servers with "
     "localSessionsEnabled also have localSessionsUpgradingEnabled=true"},
    {-113, "InvalidCallback", Kind::refused, not_understood},
    {-114, "InvalidACL", Kind::denied,
     "the server doesn't take the ACL for the lock's nodes; check that digest logins are enabled"},
    {-115, "AuthFailed", Kind::bad_login, other_login},
    {-118, "SessionMoved", Kind::bad_server, session_gone},
    {-119, "NotReadOnly", Kind::bad_server, "the server has no quorum, and only serves reads"},
    {-120, "EphemeralOnLocalSession", Kind::refused,
     "the server has local sessions, which can hold no lock; set "
     "localSessionsUpgradingEnabled=true on it"},
    {-121, "NoWatcher", Kind::refused, not_understood},
    {-122, "RequestTimeout", Kind::bad_server, too_slow},
    {-123, "ReconfigDisabled", Kind::refused, not_understood},
    {-124, "SessionClosedRequireAuth", Kind::bad_login, other_login},
    {-125, "QuotaExceeded", Kind::refused, "its quota is used up"},
    {-127, "ThrottledOp", Kind::passing, "the server is overloaded"},
});

Meaning meaning_of(Status status) {
  const auto code = static_cast<std::int32_t>(status);
  const auto* const found = std::ranges::find(meanings, code, &Meaning::code);
  if (found != meanings.end()) return *found;
  return {code, "an unknown error", Kind::unknown, "see the server's log"};
}

}  // namespace

Fault fault_of(Status status, std::string_view path) {
  const auto [code, name, kind, cause] = meaning_of(status);
  std::string text{name};
  text.append(" (").append(std::to_string(code)).append(")");
  if (!ends_connection(status)) text.append(" for ").append(quote(path, Begins::anywhere));
  text.append(": ").append(cause);
  if (kind == Kind::passing || kind == Kind::bad_server) {
    return outage(std::move(text), kind == Kind::bad_server);
  }
  const bool over_quota = code == -125;
  const bool denied = kind == Kind::denied || kind == Kind::bad_login;
  return {denied ? Errc::denied : Errc::refused, std::move(text), false, kind == Kind::unknown,
          over_quota ? Reason::full : Reason::other};
}

bool ends_connection(Status status) {
  if (status == Status::ok) return false;
  const Kind kind = meaning_of(status).kind;
  return kind == Kind::bad_server || kind == Kind::bad_login;
}

}  // namespace latchkey::detail::zookeeper
