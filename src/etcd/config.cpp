#include "etcd/config.hpp"

#include <algorithm>

#include <latchkey/detail/base/limits.hpp>

namespace latchkey::detail::etcd {
namespace {

// It goes into the Host header of each request.
void check_server_name(const TlsOptions& tls) {
  const auto in_a_host = [](char c) {
    const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    return letter || (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '_' || c == ':';
  };
  if (!std::all_of(tls.server_name.begin(), tls.server_name.end(), in_a_host)) {
    reject("tls.server_name (ssl_server_name) is not a host name");
  }
}

}  // namespace

Config Config::parse(std::string_view text, const ClientOptions& options) {
  reject_if_reserved("prefix", options.prefix);
  Url url = Url::parse(text);
  const bool secure = url.scheme == "etcds";
  if (!secure && url.scheme != "etcd") {
    bad_url(url.scheme.empty()
                ? "the scheme is missing; write etcd://host:port, or etcds:// for TLS"
                : "the scheme is not for etcd; use etcd, or etcds for TLS");
  }
  if (!url.path.empty()) {
    bad_url("etcd takes no path; write several endpoints as etcd://a:2379,b:2379");
  }

  if (!options.queue) {
    throw Error{Errc::unsupported, "queue = false is for Redis; etcd's waiters always queue"};
  }

  Config config;
  config.endpoints = url.endpoints(2379);
  config.fence_base = take_fence_base(url, options.fence_base);
  const TlsOptions tls = url.take_tls(options.tls, secure);
  url.expect_no_more(std::string{"fence_base"}.append(secure ? tls_parameters : ""));
  check_server_name(tls);
  config.server_name = tls.server_name;
  if (secure) config.tls = TlsContext::create(tls);

  if (!options.credentials && url.credentials &&
      !(url.credentials->username.empty() && url.credentials->password.empty())) {
    if (url.credentials->username.empty()) {
      bad_url("etcd has no default user; write user:password@");
    }
    config.credentials = std::move(url.credentials);
  }
  return config;
}

std::string Config::address() const {
  std::string text = "etcd ";
  for (const Endpoint& endpoint : endpoints) text.append(endpoint.text()).push_back(',');
  text.pop_back();
  return text;
}

}  // namespace latchkey::detail::etcd
