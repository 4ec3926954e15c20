#include "redis/config.hpp"

#include <sys/un.h>

#include <limits>

#include "net/reserved_keys.hpp"

namespace latchkey::detail::redis {
namespace {

Endpoint socket_path(Url& url) {
  if (!url.hosts.empty() || url.path.empty()) {
    bad_url("the socket's path must be absolute, as in unix:///run/redis.sock");
  }
  Endpoint endpoint;
  for (const std::string& segment : std::exchange(url.path, {})) endpoint.host += '/' + segment;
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
  const auto parameter = url.take("db");
  if (url.path.empty()) return parameter ? number(*parameter) : 0;
  const int database = number(url.path.front());
  if (parameter && number(*parameter) != database)
    bad_url("the path and db name different databases");
  return database;
}

void take_service(Url& url, Config& config) {
  if (url.path.empty()) bad_url("the service is missing, as in redis+sentinel://host/mymaster");
  // The service is shown in messages, so a password must not pass for a part of it.
  if (url.path.front().find('=') != std::string::npos) {
    bad_url("the service has a =; parameters start with ?, as in /mymaster?sentinel_password=...");
  }
  config.service = std::move(url.path.front());
  url.path.erase(url.path.begin());
  const auto username = url.take("sentinel_username");
  const auto password = url.take("sentinel_password");
  if (username || password)
    config.sentinel_credentials = {username.value_or(""), password.value_or("")};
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
  check_prefix(options.prefix);
  if (options.fence_base != 0) {
    throw Error{Errc::unsupported, "fence_base is for etcd; Redis takes fences from its clock"};
  }
  Url url = Url::parse(text);
  const std::string& scheme = url.scheme;
  const bool sentinel = scheme == "redis+sentinel" || scheme == "rediss+sentinel";
  const bool secure = scheme == "rediss" || scheme == "rediss+sentinel";

  Config config;
  if (scheme == "unix") {
    config.endpoints = {socket_path(url)};
  } else if (scheme.empty() && url.hosts.empty() && !url.path.empty()) {
    bad_url("the host is missing; write a socket's path as unix:///run/redis.sock");
  } else if (scheme.empty() || scheme == "redis" || secure || sentinel) {
    config.endpoints = url.endpoints(sentinel ? 26379 : 6379);
  } else if (scheme == "etcd" || scheme == "etcds") {
    bad_url("the scheme " + quote(scheme) + " is for latchkey::etcd::connect");
  } else {
    bad_url("the scheme " + quote(scheme) +
            " is unknown; use redis, rediss, unix, redis+sentinel or rediss+sentinel");
  }
  if (sentinel) take_service(url, config);
  config.database = take_database(url);
  TlsOptions tls = url.take_tls(options.tls, secure);
  if (secure) config.tls = std::move(tls);
  url.expect_no_more(std::string{"db"} + std::string{secure ? tls_parameters : ""} +
                     (sentinel ? ", sentinel_username, sentinel_password" : ""));

  if (url.credentials &&
      !(url.credentials->username.empty() && url.credentials->password.empty())) {
    if (options.credentials) bad_url("it has a password, and so has ClientOptions::credentials");
    config.credentials = std::move(url.credentials);
  }
  return config;
}

std::string Config::address() const {
  std::string list;
  for (const Endpoint& endpoint : endpoints) {
    list.append(list.empty() ? "" : ",").append(endpoint.text());
  }
  return service.empty() ? list : list + '/' + printable(service);
}

}  // namespace latchkey::detail::redis
