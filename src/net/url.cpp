#include "net/url.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

#include <latchkey/detail/request.hpp>

namespace latchkey::detail {
namespace {

constexpr std::size_t max_url_size = 8192;
constexpr auto absent = std::string_view::npos;
constexpr std::string_view host_characters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
constexpr std::string_view scheme_characters = "abcdefghijklmnopqrstuvwxyz0123456789.-+";

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n\v\f";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string lower_case(std::string_view text) {
  std::string out{text};
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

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
    const std::string_view digits = text.substr(at + 1, 2);
    unsigned byte = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
    if (end - digits.data() != 2) bad_url(part + " has a stray %; write it as %25");
    out += static_cast<char>(byte);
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
    if (endpoint.host.empty()) bad_url("the host is missing");
    if (endpoint.host.find_first_not_of(host_characters) != absent) {
      bad_url("the host may have only letters, digits, dots, hyphens and underscores");
    }
  }
  if (text.empty()) return endpoint;
  const auto port = text.starts_with(':') ? parse_number(text.substr(1)) : std::nullopt;
  if (!port || *port < 1 || *port > 65535) bad_url("the port is not a number from 1 to 65535");
  endpoint.port = static_cast<std::uint16_t>(*port);
  return endpoint;
}

}  // namespace

void bad_url(const std::string& why) {
  reject("bad URL: " + why);
}

std::optional<std::int64_t> parse_number(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || text.starts_with('-')) return {};
  return number;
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

  Url url;
  url.scheme = take_scheme(text);
  if (text.substr(0, text.find('?')).find("://") != absent) {
    bad_url(url.scheme.empty()
                ? "there is more than a scheme before ://; are there quotes around it?"
                : "it has :// twice; list hosts after one scheme, as in scheme://host1,host2");
  }
  url.credentials = take_credentials(text, url.scheme == "unix");
  if (text.find('#') != absent) bad_url("it has a fragment; write # as %23");
  std::string_view path = next_part(text, '?');
  url.hosts = next_part(path, '/');
  while (!path.empty()) {
    const std::string_view segment = next_part(path, '/');
    if (!segment.empty()) url.path.push_back(decoded_text(segment, "the path"));
  }
  while (!text.empty()) {
    std::string_view value = next_part(text, '&');
    if (value.empty()) continue;
    if (value.find('=') == absent) bad_url("a parameter has no value; write & in a value as %26");
    const std::string name = lower_case(trimmed(next_part(value, '=')));
    const std::string part = "the parameter " + quote(name);
    if (!url.parameters.emplace(name, decoded_text(value, part)).second) {
      bad_url(part + " is given twice");
    }
  }
  return url;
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

std::optional<std::string> Url::take(const std::string& name) {
  auto node = parameters.extract(name);
  if (node.empty()) return std::nullopt;
  return std::move(node.mapped());
}

TlsOptions Url::take_tls(TlsOptions options, bool secure) {
  const auto join = [this](const std::string& name, std::string& option) {
    const auto value = take(name);
    if (!value) return;
    if (!option.empty() && option != *value) bad_url(name + " and ClientOptions::tls disagree");
    option = *value;
  };
  join("ssl_ca_certs", options.ca_file);
  join("ssl_certfile", options.cert_file);
  join("ssl_keyfile", options.key_file);
  join("ssl_server_name", options.server_name);
  if (const auto value = take("ssl_cert_reqs")) {
    const std::string level = lower_case(*value);
    if (level != "none" && level != "required") bad_url("ssl_cert_reqs must be none or required");
    if (level == "required" && !options.verify)
      bad_url("ssl_cert_reqs and ClientOptions::tls disagree");
    options.verify = level == "required";
  }
  if (!secure && options != TlsOptions{}) {
    bad_url("TLS settings are given, but the scheme is one without TLS");
  }
  if (options.cert_file.empty() && !options.key_file.empty()) {
    bad_url("a TLS key is given without its certificate");
  }
  return options;
}

void Url::expect_no_more(std::string_view known) const {
  if (parameters.empty()) return;
  bad_url("the parameter " + quote(parameters.begin()->first) + " is unknown; this scheme takes " +
          std::string{known});
}

}  // namespace latchkey::detail
