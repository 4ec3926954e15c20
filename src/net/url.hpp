#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/text.hpp>
#include <latchkey/options.hpp>

// The URL grammar that every store shares. Errors are `invalid_argument`. They name the part at
// fault but never repeat it, since a mistyped password can land in any part.
namespace latchkey::detail {

struct Endpoint {
  std::string host;        ///< Lower case, without brackets; or a Unix socket's path.
  std::uint16_t port = 0;  ///< 0: a Unix socket.

  [[nodiscard]] std::string text() const;
  bool operator==(const Endpoint&) const = default;
};

/// `[scheme://][[user]:password@]hosts[/path][?name=value&...]`, trimmed and percent-decoded. Also
/// the forms that Redis clients have added: a socket's bare path, Celery's list of `sentinel://`
/// URLs, Lettuce's `#service`, and the connection string `hosts,name=value,...`.
struct Url {
  struct Parameter {
    std::string name;  ///< Lower case.
    std::string value;
    /// For messages: `the parameter "db"`, or just its place if the name could be part of a secret.
    std::string label;
  };
  /// Several spellings of one parameter, in lower case.
  using Names = std::initializer_list<std::string_view>;

  std::string scheme;  ///< Lower case; empty if there was none.
  std::optional<Credentials> credentials;
  std::string hosts;              ///< As typed: see `endpoints`.
  std::vector<std::string> path;  ///< Its segments that are not empty.
  std::vector<Parameter> parameters;
  bool connection_string = false;

  static Url parse(std::string_view text);

  /// `hosts` as a list of one or more `host[:port]`, separated by commas.
  [[nodiscard]] std::vector<Endpoint> endpoints(std::uint16_t default_port) const;
  /// Removes a parameter and gives its value. Throws if two spellings disagree.
  std::optional<std::string> take(Names names);
  /// The same, for one that is true or false.
  std::optional<bool> take_flag(Names names);
  /// Takes the TLS parameters, and gives `options` with what they leave unset filled in. Unless the
  /// connection is `secure`, it throws if the options or any remaining parameter speak of TLS.
  TlsOptions take_tls(TlsOptions options, bool secure);
  /// Throws if a parameter has not been taken.
  void expect_no_more(std::string_view known) const;

 private:
  void expect_no_tls(const TlsOptions& options) const;
  std::optional<bool> take_verification();
};

/// The parameters that `take_tls` takes, for `expect_no_more`.
inline constexpr std::string_view tls_parameters =
    ", ssl_ca_certs, ssl_certfile, ssl_keyfile, ssl_cert_reqs, ssl_server_name";

[[noreturn]] void bad_url(const std::string& why);

/// For a part that messages show, such as a path: whether it reads like a misplaced parameter or
/// login.
bool may_hold_a_secret(std::string_view part);

}  // namespace latchkey::detail
