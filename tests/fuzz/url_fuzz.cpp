// Any text is a usable configuration or a printable `invalid_argument`, and no password shows.

#include <cstdint>
#include <string>

#include <latchkey/error.hpp>

#include "redis/url/config.hpp"
#include "require.hpp"

namespace {

using fuzz::require;
using latchkey::detail::redis::Config;

/// What a user would be shown: the address, or the error.
std::string checked_parse(std::string_view url) {
  try {
    const Config config = Config::parse(url, {});
    require(!config.endpoints.empty() && config.database >= 0, "there is something to connect to");
    require(!config.timeout || config.timeout->count() > 0, "there is time for a call");
    const std::string lower = latchkey::detail::lower_case(url);
    const auto says = [&lower](const char* word) { return lower.find(word) != std::string::npos; };
    require(!config.tls || config.tls->verify || says("ssl_cert_reqs") || says("verify"),
            "verification is off only if the URL says so");
    require(!config.restart_grace || config.restart_grace->count() >= 0,
            "a grace is no less than 0");
    for (const auto& endpoint : config.endpoints) {
      require(!endpoint.host.empty() && endpoint.host.find('\0') == std::string::npos,
              "a host is a C string");
      if (endpoint.port == 0) continue;
      require(Config::parse("redis://" + endpoint.text(), {}).endpoints == std::vector{endpoint},
              "an address reads back as itself");
    }
    return config.address();
  } catch (const latchkey::Error& error) {
    require(error.code() == latchkey::Errc::invalid_argument, "a bad URL is invalid_argument");
    return error.what();
  }
}

bool connects_without_tls(const std::string& url) {
  try {
    return !Config::parse(url, {}).tls;
  } catch (const latchkey::Error&) {
    return false;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text{reinterpret_cast<const char*>(data), size};
  fuzz::require_printable(checked_parse(text));

  // The same text, typed as part of a password without any escaping.
  const auto with_password = [text](const std::string& word) {
    return checked_parse("redis://:" + word + std::string{text} + word + "@host");
  };
  require(with_password("swordfish") == with_password("tigerlily"), "no password shows");

  // And as what follows a password in a parameter that has lost its =.
  const auto after_name = [text](const std::string& word) {
    return checked_parse("redis://host?password:" + word + std::string{text});
  };
  require(after_name("swordfish") == after_name("tigerlily"), "no password shows in a name");

  for (const char* wish : {"&ssl=true", "&ssl_cert_reqs=required", "&verifyPeer=FULL"}) {
    require(!connects_without_tls("redis://host?" + std::string{text} + wish),
            "nothing before it hides a wish for TLS");
  }
  return 0;
}
