#include "redis/url/config.hpp"

#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <limits>

#include <latchkey/detail/base/limits.hpp>
#include "redis/url/url_tuning.hpp"
#include "redis/wire/reply.hpp"

namespace latchkey::detail::redis {
namespace {

struct Scheme {
  enum class Kind { server, socket, sentinel };

  std::string_view name;
  Kind kind = Kind::server;
  bool secure = false;
};

constexpr std::array schemes{Scheme{""},
                             Scheme{"redis"},
                             Scheme{"tcp"},
                             Scheme{"valkey"},
                             Scheme{"rediss", Scheme::Kind::server, true},
                             Scheme{"valkeys", Scheme::Kind::server, true},
                             Scheme{"redis+ssl", Scheme::Kind::server, true},
                             Scheme{"redis+tls", Scheme::Kind::server, true},
                             Scheme{"unix", Scheme::Kind::socket},
                             Scheme{"socket", Scheme::Kind::socket},
                             Scheme{"redis+socket", Scheme::Kind::socket},
                             Scheme{"redis-socket", Scheme::Kind::socket},
                             Scheme{"redis+sentinel", Scheme::Kind::sentinel},
                             Scheme{"redis-sentinel", Scheme::Kind::sentinel},
                             Scheme{"sentinel", Scheme::Kind::sentinel},
                             Scheme{"rediss+sentinel", Scheme::Kind::sentinel, true},
                             Scheme{"rediss-sentinel", Scheme::Kind::sentinel, true}};

Scheme scheme_named(const std::string& name) {
  for (const Scheme& scheme : schemes) {
    if (scheme.name == name) return scheme;
  }
  const std::string start = "the scheme " + quote(name);
  if (name == "etcd" || name == "etcds") bad_url(start + " is for latchkey::etcd::connect");
  if (name == "zk" || name == "zks") bad_url(start + " is for latchkey::zookeeper::connect");
  if (name == "zookeeper") bad_url(start + " is not for Redis; for ZooKeeper, write zk://");
  if (name == "http" || name == "https") {
    bad_url(start + " is not for Redis; if this is etcd, write " +
            (name == "http" ? "etcd://" : "etcds://") + " in its place");
  }
  bad_url("the scheme is unknown; use redis, rediss, unix, redis+sentinel or rediss+sentinel");
}

// redis-plus-plus writes the database after the path. But a socket may be named by a number too.
bool is_socket_before_a_database(const std::string& path) {
  struct stat file {};
  return ::stat(path.c_str(), &file) == 0 ? S_ISSOCK(file.st_mode) : path.ends_with(".sock");
}

/// Leaves a database number in the URL's path.
Endpoint take_socket_path(Url& url) {
  if (!url.hosts.empty() || url.path.empty()) {
    bad_url("the socket's path must be absolute, as in unix:///run/redis.sock");
  }
  Endpoint endpoint;
  const std::vector<std::string> segments = std::exchange(url.path, {});
  for (const std::string& segment : segments) {
    if (&segment == &segments.back() && parse_number(segment) &&
        is_socket_before_a_database(endpoint.host)) {
      url.path = {segment};
    } else {
      endpoint.host.append("/").append(segment);
    }
  }
  if (may_hold_a_secret(endpoint.host)) {
    bad_url(
        "the socket's path has a = or a password; write unix://:password@/run/redis.sock, and "
        "start parameters with ?");
  }
  if (endpoint.host.size() >= sizeof sockaddr_un::sun_path) {
    bad_url("the socket's path is longer than 107 bytes");
  }
  return endpoint;
}

int take_database(Url& url) {
  if (url.path.size() > 1) bad_url("the path has more parts than a database number");
  const auto number = [](const std::string& text) {
    const auto value = parse_number(text);
    if (!value || *value > std::numeric_limits<int>::max()) bad_url("the database is not a number");
    return static_cast<int>(*value);
  };
  const auto parameter = url.take({"db", "database", "virtual_host", "defaultdatabase"});
  if (url.path.empty()) return parameter ? number(*parameter) : 0;
  const int database = number(url.path.front());
  if (parameter && number(*parameter) != database)
    bad_url("the path and db name different databases");
  return database;
}

/// `service` is what a parameter has given. Without one, the path begins with it.
std::string take_service(Url& url, std::optional<std::string> service) {
  // Only latchkey's own schemes may have a number as the service.
  const bool in_path = !url.path.empty() && (!parse_number(url.path.front()) ||
                                             (!service && url.scheme.ends_with("+sentinel")));
  if (in_path) {
    if (service && service != url.path.front()) {
      bad_url("the path and a parameter name different services");
    }
    service = std::move(url.path.front());
    url.path.erase(url.path.begin());
  }
  if (!service || service->empty()) {
    bad_url(url.scheme.ends_with("+sentinel")
                ? "the service is missing, as in redis+sentinel://host/mymaster"
                : "the service is missing; end the URL with ?master_name=mymaster");
  }
  // The service is shown in messages, so a password must not pass for a part of it.
  if (may_hold_a_secret(*service) || service->find(' ') != std::string::npos) {
    bad_url(
        "the service has a =, a space or a password; parameters start with ?, as in "
        "/mymaster?sentinel_password=...");
  }
  return std::move(*service);
}

bool is_in(std::string_view host, Url::Names domains) {
  if (host.ends_with('.')) host.remove_suffix(1);
  return std::any_of(domains.begin(), domains.end(),
                     [host](std::string_view domain) { return host.ends_with(domain); });
}

/// StackExchange.Redis infers TLS from Azure's host names, or from `defaults`, so strings that were
/// written for it may lack `ssl=True`. Azure's port 6380 has only TLS, whatever the scheme says.
bool azure_implies_tls(Url& url) {
  const std::string defaults = lower_case(url.take({"defaults"}).value_or(""));
  const auto endpoints = url.endpoints(6379);
  return std::any_of(endpoints.begin(), endpoints.end(), [&](const Endpoint& each) {
    const bool managed =
        is_in(each.host, {".redis.azure.net", ".redis.chinacloudapi.cn", ".redis.usgovcloudapi.net",
                          ".redis.sovcloud-api.de", ".redis.sovcloud-api.fr",
                          ".redisenterprise.cache.azure.net"});
    const bool cache =
        defaults == "azure" ||
        is_in(each.host, {".redis.cache.windows.net", ".redis.cache.chinacloudapi.cn",
                          ".redis.cache.usgovcloudapi.net", ".redis.cache.cloudapi.de",
                          ".redis.cache.sovcloud-api.de", ".redis.cache.sovcloud-api.fr"});
    if (defaults == "amr" || (cache && each.port == 6380)) return true;
    return url.scheme.empty() && (managed || (cache && each.port == 10000));
  });
}

/// Joins the part before @ with the parameters that say the same. None if all are empty.
std::optional<Credentials> take_login(Url& url, std::optional<Credentials> before_host,
                                      Url::Names user, Url::Names password) {
  Credentials login = std::move(before_host).value_or(Credentials{});
  const auto join = [&url](Url::Names names, std::string& field) {
    const auto value = url.take(names);
    if (!value) return;
    if (!field.empty() && field != *value) {
      bad_url("the part before @ and " + std::string{*names.begin()} + " disagree");
    }
    field = *value;
  };
  join(user, login.username);
  join(password, login.password);
  if (login.username.empty() && login.password.empty()) return std::nullopt;
  return login;
}

/// `go_failover`: go-redis' form for Sentinel, whose part before @ is for the sentinels.
void take_logins(Url& url, bool go_failover, Config& config) {
  config.credentials = take_login(url, go_failover ? std::nullopt : url.credentials,
                                  {"username", "user"}, {"password"});
  if (config.service.empty()) return;
  const bool has_own =
      std::any_of(url.parameters.begin(), url.parameters.end(), [](const auto& each) {
        return each.name == "sentinelpassword" || each.name == "sentinel_password";
      });
  config.sentinel_credentials =
      take_login(url, go_failover ? url.credentials : std::nullopt,
                 {"sentinel_username", "sentinelusername", "sentineluser"},
                 {"sentinel_password", "sentinelpassword"});
  // A connection string's sentinels share the server's login, in whatever part they lack their own.
  if (!url.connection_string || !config.credentials) return;
  Credentials login = config.sentinel_credentials.value_or(Credentials{});
  if (!has_own) login.password = config.credentials->password;
  if (login.username.empty()) login.username = config.credentials->username;
  if (!login.password.empty()) config.sentinel_credentials = std::move(login);
}

// Side keys choose their slot by a tag after the prefix, which a broken tag in it would swallow.
void check_prefix(std::string_view prefix) {
  reject_if_reserved("prefix", prefix);
  const std::size_t open = prefix.find('{');
  if (open == std::string_view::npos) return;
  const std::size_t close = prefix.find('}', open);
  if (close == std::string_view::npos || close == open + 1) {
    reject("the prefix " + quote(prefix) + " has an incomplete or empty {tag}");
  }
}

}  // namespace

Config Config::parse(std::string_view text, const ClientOptions& options) {
  check_hiredis();
  check_prefix(options.prefix);
  if (options.fence_base != 0) {
    throw Error{Errc::unsupported,
                "fence_base is for etcd and ZooKeeper; Redis takes fences from its clock"};
  }
  Url url = Url::parse(text);
  const Scheme scheme = scheme_named(url.scheme);
  const auto asks_for_tls = url.take_flag({"ssl", "tls"});
  if (scheme.secure && asks_for_tls == false)
    bad_url("the scheme is one with TLS, but ssl is false");
  bool secure = asks_for_tls.value_or(scheme.secure);

  Config config;
  config.declines_tls = asks_for_tls == false || scheme.kind == Scheme::Kind::socket;
  bool go_failover = false;
  if (scheme.kind == Scheme::Kind::socket) {
    if (secure) bad_url("a Unix socket takes no TLS");
    config.endpoints = {take_socket_path(url)};
  } else {
    auto service = url.take({"master_name", "sentinelmasterid", "servicename"});
    const bool sentinel = service || scheme.kind == Scheme::Kind::sentinel;
    go_failover = service && scheme.kind == Scheme::Kind::server && !url.connection_string;
    if (const auto more = url.take({"addr"})) url.hosts.append(",").append(*more);
    if (!secure && !config.declines_tls) secure = azure_implies_tls(url);
    config.endpoints = url.endpoints(sentinel && !go_failover          ? 26379
                                     : secure && url.connection_string ? 6380
                                                                       : 6379);
    if (sentinel) config.service = take_service(url, std::move(service));
  }
  TlsOptions tls = url.take_tls(options.tls, secure);
  if (secure) config.tls = std::move(tls);
  config.database = take_database(url);
  take_logins(url, go_failover, config);
  config.timeout = take_timeout(url);
  config.restart_grace = take_restart_grace(url);
  config.allow_eviction = url.take_flag({"allow_eviction"}).value_or(false);
  config.queue = url.take_flag({"queue"}).value_or(true);
  drop_tuning(url);
  url.expect_no_more(
      std::string{"db, timeout, restart_grace, allow_eviction, queue"}
          .append(secure ? tls_parameters : "")
          .append(config.service.empty() ? "" : ", sentinel_username, sentinel_password")
          .append(", and other clients' parameters as in docs/deployments.md"));

  // An option that is set wins.
  if (options.credentials) config.credentials.reset();
  if (options.timeout) config.timeout = options.timeout;
  if (options.restart_grace) config.restart_grace = options.restart_grace;
  if (options.allow_eviction) config.allow_eviction = true;
  if (!options.queue) config.queue = false;
  return config;
}

ClientOptions Config::added_to(ClientOptions options) const {
  options.timeout = std::max(options.timeout, timeout);  // Of Redlock's URLs, the longest counts.
  options.restart_grace = restart_grace;
  options.allow_eviction = allow_eviction;
  options.queue = queue;
  return options;
}

std::string Config::address() const {
  std::string list;
  for (const Endpoint& endpoint : endpoints) {
    list.append(list.empty() ? "" : ",").append(endpoint.text());
  }
  return service.empty() ? list : list + '/' + printable(service);
}

}  // namespace latchkey::detail::redis
