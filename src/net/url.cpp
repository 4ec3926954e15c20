#include "net/url.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include <latchkey/detail/base/limits.hpp>

#include "base/encoding.hpp"

namespace latchkey::detail {
namespace {

constexpr std::size_t max_url_size = 8192;
constexpr auto absent = std::string_view::npos;
constexpr std::string_view host_characters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
constexpr std::string_view word_characters = "abcdefghijklmnopqrstuvwxyz_";
constexpr std::string_view scheme_characters = "abcdefghijklmnopqrstuvwxyz0123456789.-+";

/// Removes and returns what comes before the first `separator`.
std::string_view next_part(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::string decoded(std::string_view text, const std::string& part) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      out += text[at];
      continue;
    }
    const auto byte = hex_byte(text.substr(at + 1));
    if (!byte) bad_url(part + " has a stray %; write it as %25");
    out += *byte;
    at += 2;
  }
  return out;
}

std::string decoded_text(std::string_view text, const std::string& part) {
  std::string out = decoded(text, part);
  if (out.find('\0') != absent) bad_url(part + " has a NUL byte");
  return out;
}

std::string take_scheme(std::string_view& text) {
  const std::size_t colon = text.find(':');
  std::string scheme = lower_case(text.substr(0, colon));
  if (colon == absent || scheme.find_first_not_of(scheme_characters) != absent) return {};
  const std::string_view rest = text.substr(colon + 1);
  if (rest.starts_with("//")) {
    if (scheme.empty()) bad_url("the scheme before :// is missing");
    text = rest.substr(2);
  } else if (scheme == "unix" && rest.starts_with('/')) {
    text = rest;
  } else if (rest.starts_with('/')) {
    bad_url("the scheme must be followed by ://");
  } else {
    return {};
  }
  return scheme;
}

std::optional<Credentials> take_credentials(std::string_view& text, bool socket_path) {
  // A socket's path may hold an @ of its own.
  const std::size_t at = socket_path ? text.substr(0, text.find('/')).rfind('@') : text.rfind('@');
  if (at == absent) return std::nullopt;
  const std::string_view info = text.substr(0, at);
  text.remove_prefix(at + 1);
  if (info.find_first_of("/?#") != absent) {
    bad_url(
        "it is unclear where the password ends; write / ? # and @ in a password or a parameter "
        "as %2F %3F %23 and %40");
  }
  if (info.empty()) return std::nullopt;
  const std::size_t colon = info.find(':');
  if (colon == absent) {
    bad_url("the part before @ could be a user or a password; write :password@ or user:password@");
  }
  return Credentials{decoded(info.substr(0, colon), "the user"),
                     decoded(info.substr(colon + 1), "the password")};
}

bool fits_dns(std::string_view host) {
  if (host.size() > 254) return false;
  while (!host.empty()) {
    if (next_part(host, '.').size() > 63) return false;
  }
  return true;
}

Endpoint parse_endpoint(std::string_view text, std::uint16_t default_port) {
  Endpoint endpoint{{}, default_port};
  if (text.starts_with('[')) {
    const std::size_t close = text.find(']');
    if (close == absent) bad_url("the host's [ has no ]");
    endpoint.host = lower_case(decoded_text(text.substr(1, close - 1), "the host"));
    text.remove_prefix(close + 1);
    const std::size_t zone = std::min(endpoint.host.find('%'), endpoint.host.size());
    in6_addr address{};
    if (inet_pton(AF_INET6, endpoint.host.substr(0, zone).c_str(), &address) != 1 ||
        endpoint.host.find_first_not_of(host_characters, zone + 1) != absent) {
      bad_url("the host in brackets is not an IPv6 address");
    }
  } else {
    if (std::count(text.begin(), text.end(), ':') > 1) {
      bad_url("the host has several colons; write an IPv6 address in brackets, as [::1]:6379");
    }
    endpoint.host = lower_case(text.substr(0, text.find(':')));
    text.remove_prefix(endpoint.host.size());
    // Other clients assume localhost, where a lock would exclude no other machine.
    if (endpoint.host.empty()) bad_url("the host is missing; for this machine, write localhost");
    if (const auto port = parse_number(endpoint.host); port > 0 && port <= 65535) {
      bad_url("the host is only a number; if that is a port, write localhost: before it");
    }
    if (endpoint.host.find_first_not_of(host_characters) != absent) {
      bad_url("the host may have only letters, digits, dots, hyphens and underscores");
    }
    if (!fits_dns(endpoint.host)) bad_url("the host is too long for a name; is it a token?");
  }
  if (text.empty()) return endpoint;
  const auto port = text.starts_with(':') ? parse_number(text.substr(1)) : std::nullopt;
  if (!port || *port < 1 || *port > 65535) bad_url("the port is not a number from 1 to 65535");
  endpoint.port = static_cast<std::uint16_t>(*port);
  return endpoint;
}

bool mentions(std::string_view name, std::string_view word) {
  return name.find(word) != absent;
}

/// A name is shown only if it is a plain word, and can't be a part of a password: one that lacks
/// its =, has an unescaped separator, or has no name and ends in base64's padding.
std::string label_for(std::string_view name, std::string_view value,
                      const std::vector<Url::Parameter>& earlier) {
  const auto secret = [](std::string_view text) {
    return mentions(text, "pas") || mentions(text, "pw") || mentions(text, "auth") ||
           mentions(text, "secret") || mentions(text, "token");
  };
  std::string place = "parameter number " + std::to_string(earlier.size() + 1);
  if (std::any_of(earlier.begin(), earlier.end(),
                  [&](const auto& each) { return secret(each.name); })) {
    return place + " (or the rest of a password, whose & must be %26)";
  }
  const bool plain = name.size() <= 32 && name.find_first_not_of(word_characters) == absent &&
                     trimmed(value).find_first_not_of('=') != absent;
  return plain && (!secret(name) || name.ends_with("sword")) ? "the parameter " + quote(name)
                                                             : place;
}

void add_parameter(Url& url, std::string_view name_as_typed, std::string_view value) {
  const std::string name = lower_case(trimmed(name_as_typed));
  const std::string label = label_for(name, value, url.parameters);
  std::string text =
      url.connection_string ? std::string{trimmed(value)} : decoded_text(value, label);
  if (text.find('\0') != absent) bad_url(label + " has a NUL byte");
  for (Url::Parameter& earlier : url.parameters) {
    if (earlier.name != name) continue;
    if (name != "addr") bad_url(label + " is given twice");
    earlier.value.append(",").append(text);  // go-redis lists further hosts in this way.
    return;
  }
  url.parameters.push_back({name, std::move(text), label});
}

void parse_query(std::string_view text, Url& url) {
  while (!text.empty()) {
    // Lettuce also ends a value with a semicolon. A login or a file name may contain one.
    const std::string name = lower_case(text.substr(0, text.find_first_of("=&")));
    const bool free_text =
        mentions(name, "pass") || mentions(name, "user") || mentions(name, "ssl_");
    const std::size_t end = std::min(text.find_first_of(free_text ? "&" : "&;"), text.size());
    std::string_view value = text.substr(0, end);
    text.remove_prefix(std::min(end + 1, text.size()));
    if (value.empty()) continue;
    if (value.find('=') == absent) bad_url("a parameter has no value; write & in a value as %26");
    const std::string_view typed = next_part(value, '=');
    add_parameter(url, typed, value);
  }
}

/// Whether it reads like `host:6380,password=...`. So may `user:pass,word=@host`, so with an @ one
/// of the parameters has to be a usual one.
bool is_connection_string(std::string_view text) {
  const std::string_view head = text.substr(0, text.find('='));
  if (head.size() == text.size() || head.find_first_of("@/?#") != absent) return false;
  if (text.find('@') == absent) return text.find(',') != absent;
  constexpr std::array usual{"password", "sentinelpassword", "user", "ssl", "abortconnect"};
  for (next_part(text, ','); !text.empty();) {
    const std::string_view part = next_part(text, ',');
    const std::string name = lower_case(trimmed(part.substr(0, part.find('='))));
    if (part.find('=') != absent && std::find(usual.begin(), usual.end(), name) != usual.end())
      return true;
  }
  return false;
}

// Nothing in it is escaped, so a password can't contain a comma.
Url parse_connection_string(std::string_view text) {
  Url url;
  url.connection_string = true;
  bool after_login = false;
  while (!text.empty()) {
    std::string_view part = trimmed(next_part(text, ','));
    if (part.empty()) continue;
    if (part.find('=') == absent) {
      if (after_login) {
        bad_url(
            "a host follows the login; put hosts first, or write a password that has a comma in "
            "a redis:// URL");
      }
      url.hosts.append(url.hosts.empty() ? "" : ",").append(part);
      continue;
    }
    const std::string_view name = next_part(part, '=');
    add_parameter(url, name, part);
    const std::string& last = url.parameters.back().name;
    after_login = after_login || mentions(last, "pass") || mentions(last, "user");
  }
  return url;
}

Url parse_one(std::string_view text) {
  Url url;
  if (text.starts_with("//")) {
    text.remove_prefix(2);
  } else {
    url.scheme = text.starts_with('/') ? "unix" : take_scheme(text);
  }
  if (text.substr(0, text.find('?')).find("://") != absent) {
    if (url.scheme.empty())
      bad_url(
          "there is more than a scheme before ://; are there quotes, or an invisible byte order "
          "mark?");
    bad_url(std::string{"it has :// twice; list hosts after one scheme, as in "} +
            (url.scheme == "http"    ? "etcd"
             : url.scheme == "https" ? "etcds"
                                     : "scheme") +
            "://host1,host2");
  }
  url.credentials = take_credentials(text, url.scheme == "unix" || url.scheme.ends_with("socket"));
  const std::string_view whole = text;
  text = text.substr(0, text.find('#'));
  const std::string_view fragment = whole.substr(text.size());
  std::string_view path = next_part(text, '?');
  url.hosts = next_part(path, '/');
  while (!path.empty()) {
    const std::string_view segment = next_part(path, '/');
    if (!segment.empty()) url.path.push_back(decoded_text(segment, "the path"));
  }
  // After a password, it is more likely to be the rest of that.
  if (!fragment.empty() &&
      (!url.scheme.ends_with("-sentinel") || mentions(lower_case(text), "pass"))) {
    bad_url("it has a fragment; write # as %23");
  }
  parse_query(text, url);
  if (!fragment.empty()) add_parameter(url, "sentinelmasterid", fragment.substr(1));
  return url;
}

/// Celery's `sentinel://a;sentinel://b`. What any of them says holds for all.
Url parse_sentinel_list(std::string_view text) {
  constexpr std::string_view separator = ";sentinel://";
  if (text.ends_with(';')) text.remove_suffix(1);
  const auto take_next = [&] {
    const std::string_view one = text.substr(0, lower_case(text).find(separator));
    text.remove_prefix(std::min(one.size() + 1, text.size()));
    return parse_one(one);
  };
  Url all = take_next();
  while (!text.empty()) {
    const Url one = take_next();
    if (!all.credentials) all.credentials = one.credentials;
    if (all.path.empty()) all.path = one.path;
    const bool same_login =
        !one.credentials || (one.credentials->username == all.credentials->username &&
                             one.credentials->password == all.credentials->password);
    if (!same_login || (!one.path.empty() && one.path != all.path)) {
      bad_url("the sentinel:// URLs in the list differ in their password or their database");
    }
    all.hosts.append(",").append(one.hosts);
    all.parameters.insert(all.parameters.end(), one.parameters.begin(), one.parameters.end());
  }
  return all;
}

}  // namespace

void bad_url(const std::string& why) {
  reject("bad URL: " + why);
}

bool may_hold_a_secret(std::string_view part) {
  const std::string text = lower_case(part);
  return text.find_first_of("=\r\n") != absent || text.find('@', text.find(':')) != absent ||
         mentions(text, "password:") || mentions(text, "password ");
}

std::string Endpoint::text() const {
  std::string name = printable(host);
  if (port == 0) return name;
  return (name.find(':') == absent ? name : '[' + name + ']') + ':' + std::to_string(port);
}

Url Url::parse(std::string_view text) {
  if (text.size() > max_url_size) bad_url("it is longer than 8 KiB");
  text = trimmed(text);
  if (text.empty()) bad_url("it is empty");
  if (is_connection_string(text)) return parse_connection_string(text);
  return lower_case(text).starts_with("sentinel://") ? parse_sentinel_list(text) : parse_one(text);
}

std::vector<Endpoint> Url::endpoints(std::uint16_t default_port) const {
  std::vector<Endpoint> list;
  std::string_view rest = hosts;
  do {
    Endpoint endpoint = parse_endpoint(trimmed(next_part(rest, ',')), default_port);
    if (std::find(list.begin(), list.end(), endpoint) == list.end())
      list.push_back(std::move(endpoint));
  } while (!rest.empty());
  return list;
}

}  // namespace latchkey::detail
