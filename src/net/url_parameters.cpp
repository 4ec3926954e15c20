// Url: taking its parameters.

#include <algorithm>

#include "net/url.hpp"

namespace latchkey::detail {
namespace {

bool is_one_of(std::string_view word, Url::Names words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// Every client's TLS parameters have one of these words in their names.
bool is_about_tls(std::string_view name) {
  const Url::Names words{"ssl", "tls", "cert", "verify"};
  return std::any_of(words.begin(), words.end(), [name](std::string_view word) {
    return name.find(word) != std::string_view::npos;
  });
}

/// Whether a wrong separator has made a TLS parameter a part of this value, as in `p;ssl=true`.
bool has_tls_parameter(std::string_view value) {
  for (std::size_t end = value.find('='); end != std::string_view::npos;
       end = value.find('=', end + 1)) {
    const std::string_view before = trimmed(value.substr(0, end));
    const std::size_t separator = before.find_last_of(";,?& \t\r\n");
    if (separator != std::string_view::npos && is_about_tls(lower_case(before.substr(separator))))
      return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> Url::take(Names names) {
  const auto wanted = [names](const Parameter& each) { return is_one_of(each.name, names); };
  const auto first = std::find_if(parameters.begin(), parameters.end(), wanted);
  if (first == parameters.end()) return std::nullopt;
  std::string value = first->value;
  for (const Parameter& each : parameters) {
    if (wanted(each) && each.value != value)
      bad_url(first->name + " and " + each.name + " disagree");
  }
  std::erase_if(parameters, wanted);
  return value;
}

std::optional<bool> Url::take_flag(Names names) {
  std::optional<bool> flag;
  for (const std::string_view name : names) {
    const auto text = take({name});
    if (!text) continue;
    const std::string word = lower_case(*text);
    const bool value = is_one_of(word, {"true", "t", "yes", "y", "on", "1"});
    if (!value && !is_one_of(word, {"false", "f", "no", "n", "off", "0"})) {
      bad_url(std::string{name} + " must be true or false");
    }
    if (flag == !value)
      bad_url(std::string{*names.begin()} + " and " + std::string{name} + " disagree");
    flag = value;
  }
  return flag;
}

// redis-py's, Lettuce's and go-redis' spellings. A setting between all and nothing verifies all.
std::optional<bool> Url::take_verification() {
  std::optional<bool> verify;
  const auto note = [&verify](bool value) {
    if (verify == !value) bad_url("its parameters disagree on whether to verify the certificate");
    verify = value;
  };
  if (const auto value = take({"ssl_cert_reqs"})) {
    std::string level = lower_case(*value);
    if (level.starts_with("cert_")) level.erase(0, 5);
    if (!is_one_of(level, {"none", "optional", "required"})) {
      bad_url("ssl_cert_reqs must be none or required");
    }
    note(level != "none");
  }
  if (const auto value = take({"verifypeer"})) {
    const std::string level = lower_case(*value);
    if (!is_one_of(level, {"none", "ca", "full"})) bad_url("verifyPeer must be NONE, CA or FULL");
    note(level != "none");
  }
  if (const auto skip = take_flag({"skip_verify"})) note(!*skip);
  if (take_flag({"ssl_check_hostname"}).value_or(false)) note(true);
  return verify;
}

void Url::expect_no_tls(const TlsOptions& options) const {
  const auto refuse = [this](const std::string& what) {
    const bool redis = scheme != "etcd" && scheme != "zk";
    bad_url(what + " is for TLS, but the scheme is one without TLS; remove it, or " +
            (redis ? "write rediss:// or ssl=true" : "write " + scheme + "s://"));
  };
  if (options != TlsOptions{}) refuse("ClientOptions::tls");
  for (const Parameter& each : parameters) {
    if (is_about_tls(each.name)) refuse(each.label);
    if (has_tls_parameter(each.value)) {
      bad_url(each.label + " has a TLS parameter in its value; separate them with " +
              (connection_string ? "a comma" : "&"));
    }
  }
}

TlsOptions Url::take_tls(TlsOptions options, bool secure) {
  if (!secure) expect_no_tls(options);
  const auto fill = [](std::string& option, const std::optional<std::string>& parameter) {
    if (option.empty()) option = parameter.value_or("");
  };
  fill(options.ca_file, take({"ssl_ca_certs"}));
  fill(options.server_name, take({"ssl_server_name", "sslhost"}));
  const auto certificate = take({"ssl_certfile"});
  const auto key = take({"ssl_keyfile"});
  fill(options.cert_file, certificate);
  // A key goes with its certificate.
  if (certificate.value_or("").empty() || certificate == options.cert_file) {
    fill(options.key_file, key);
  }
  if (const auto verify = take_verification()) {
    if (*verify && !options.verify) {
      bad_url("it asks to verify the certificate, but ClientOptions::tls turns that off");
    }
    options.verify = *verify;
  }
  if (options.cert_file.empty() && !options.key_file.empty()) {
    bad_url("a TLS key is given without its certificate");
  }
  return options;
}

void Url::expect_no_more(std::string_view known) const {
  if (parameters.empty()) return;
  bad_url(parameters.front().label + " is unknown; this scheme takes " + std::string{known});
}

}  // namespace latchkey::detail
