#include "zookeeper/config.hpp"

#include <algorithm>

#include <latchkey/detail/base/limits.hpp>

#include "base/duration.hpp"
#include "net/fence_base.hpp"
#include "zookeeper/paths.hpp"

namespace latchkey::detail::zookeeper {
namespace {

// It needs a unit, since Curator's users would mean milliseconds and kazoo's seconds.
Millis parse_session_timeout(std::string_view typed) {
  using namespace std::chrono_literals;
  std::string text{typed};
  std::erase(text, ' ');
  const ParsedDuration parsed = read_duration(text, {.units = " ms s m min h "});
  if (!parsed || parsed.terms > 1 || text.find('.') != std::string::npos) {
    bad_url("session_timeout must be a whole number with a unit, such as 30s or 4500ms");
  }
  if (parsed.length < 100ms || parsed.length > 24h) {
    bad_url("session_timeout must be from 100ms to 24h");
  }
  return std::chrono::round<Millis>(parsed.length);
}

Acl choose_acl(const std::optional<std::string>& typed, bool logs_in) {
  if (!typed) return logs_in ? Acl::creator : Acl::open;
  const std::string text = lower_case(trimmed(*typed));
  if (text == "open") return Acl::open;
  if (text != "creator") bad_url("acl must be creator or open");
  if (!logs_in) bad_url("acl=creator needs a login; write user:password@");
  return Acl::creator;
}

// A slip would be a valid path, where this client's locks would silently exclude nobody else's.
void check_typed_chroot(std::string_view url) {
  url = url.substr(0, url.find('?'));
  const std::size_t start = url.find('/', url.find("://") + 3);
  if (url.find(',', start) != std::string_view::npos) {
    bad_url(
        "the chroot must come once, after the last host, as in zk://a,b/chroot; write a comma in "
        "it as %2C");
  }
  if (url.find(' ', start) != std::string_view::npos) {
    bad_url("the chroot has a space; remove it, or write it as %20");
  }
  if (start != std::string_view::npos && may_hold_a_secret(url.substr(start))) {
    bad_url("the chroot has a = or a password; start parameters with ?, or write = as %3D");
  }
}

}  // namespace

Config Config::parse(std::string_view text, const ClientOptions& options) {
  reject_if_reserved("prefix", options.prefix);
  Url url = Url::parse(text);
  const bool secure = url.scheme == "zks";
  if (!secure && url.scheme != "zk") {
    bad_url(url.scheme.empty() ? "the scheme is missing; write zk://host:port, or zks:// for TLS"
                               : "the scheme is not for ZooKeeper; use zk, or zks for TLS");
  }

  if (!options.queue) {
    throw Error{Errc::unsupported, "queue = false is for Redis; ZooKeeper's waiters always queue"};
  }

  Config config;
  config.endpoints = url.endpoints(2181);
  check_typed_chroot(trimmed(text));
  for (const std::string& segment : url.path) {
    if (!is_node_name(segment)) bad_url("the chroot has a part that ZooKeeper doesn't allow");
    config.chroot.append("/").append(segment);
  }
  if (const auto timeout = url.take({"session_timeout"})) {
    config.session_timeout = parse_session_timeout(*timeout);
  }
  const auto acl = url.take({"acl"});
  config.fence_base = take_fence_base(url, options.fence_base);
  const TlsOptions tls = url.take_tls(options.tls, secure);
  url.expect_no_more(
      std::string{"session_timeout, fence_base, acl"}.append(secure ? tls_parameters : ""));
  if (secure) config.tls = TlsContext::create(tls);

  if (!options.credentials && url.credentials &&
      !(url.credentials->username.empty() && url.credentials->password.empty())) {
    if (url.credentials->username.empty()) {
      bad_url("ZooKeeper has no default user; write user:password@");
    }
    config.credentials = std::move(url.credentials);
  }
  config.acl = choose_acl(acl, config.credentials || options.credentials);
  return config;
}

std::string Config::address() const {
  std::string text = "ZooKeeper ";
  for (const Endpoint& endpoint : endpoints) text.append(endpoint.text()).push_back(',');
  text.pop_back();
  return text + printable(chroot);
}

}  // namespace latchkey::detail::zookeeper
