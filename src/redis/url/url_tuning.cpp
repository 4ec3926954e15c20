#include "redis/url/url_tuning.hpp"

#include <algorithm>
#include <array>

#include <latchkey/detail/base/limits.hpp>

#include "base/duration.hpp"

namespace latchkey::detail::redis {
namespace {

/// In lower case, each between spaces.
constexpr std::string_view ignored_parameters =
    // redis-py and Celery
    " max_connections health_check_interval socket_keepalive socket_keepalive_options"
    " socket_read_size socket_type retry retry_on_timeout retry_on_error decode_responses encoding"
    " encoding_errors charset errors client_name lib_name lib_version protocol"
    " single_connection_client"
    // go-redis
    " max_retries min_retry_backoff max_retry_backoff dialer_retries dialer_retry_timeout"
    " context_timeout_enabled read_buffer_size write_buffer_size pool_fifo pool_size pool_timeout"
    " max_concurrent_dials min_idle_conns max_idle_conns max_active_conns conn_max_idle_time"
    " conn_max_lifetime conn_max_lifetime_jitter idle_timeout idle_check_frequency max_conn_age"
    " pipeline_pool_size pipeline_min_idle_conns pipeline_read_buffer_size"
    " pipeline_write_buffer_size disable_identity disableidentity identity_suffix identitysuffix"
    " unstable_resp3 max_redirects read_only replica_only route_by_latency"
    " route_by_latency_tolerance route_randomly use_disconnected_replicas failing_timeout_seconds"
    " auth_empty_password sentinel_auth_empty_password"
    // Lettuce
    " clientname libraryname libraryversion"
    // ioredis
    " family keepalive nodelay connectionname disconnecttimeout lazyconnect maxretriesperrequest"
    " maxloadingretrytime maxscriptscachingtime enableofflinequeue enablereadycheck"
    " enableautopipelining autoresubscribe autoresendunfulfilledcommands dropbuffersupport"
    " stringnumbers showfriendlyerrorstack readonly"
    // redis-plus-plus
    " keep_alive resp pool_wait_timeout pool_connection_lifetime pool_connection_idle_time"
    // StackExchange.Redis, and so Azure
    " abortconnect allowadmin channelprefix configchannel configcheckseconds connectretry defaults"
    " highintegrity maintnotifications maintposteventrelaxed maintrelaxedtimeout"
    " maintrelaxedwindowmax name proxy resolvedns setlib sslprotocols tcpkeepalive tiebreaker"
    " topologyrefreshseconds version ";

struct Unsupported {
  std::string_view name;
  std::string_view remedy;
};

constexpr std::array unsupported_parameters{
    Unsupported{"keyprefix", "give it as ClientOptions::prefix, or --prefix"},
    Unsupported{"credential_provider", "use ClientOptions::credentials, or --password-file"},
    Unsupported{"ssl_ca_path", "name one file of certificates in ssl_ca_certs"},
    Unsupported{"ssl_ca_data", "name a file of certificates in ssl_ca_certs"},
    Unsupported{"ssl_password", "the TLS key must not be encrypted"},
    Unsupported{"ssl_ciphers", "OpenSSL's configuration chooses the ciphers"},
    Unsupported{"ssl_min_version",
                "the lowest version is TLS 1.2, or MinProtocol in OpenSSL's configuration"},
    Unsupported{"tunnel", "latchkey connects directly"}};

struct TimeoutParameter {
  std::string_view name;
  FractionalMillis unit;  // Of a bare number.
  bool connecting = false;
};

constexpr FractionalMillis one_second{1000};
constexpr FractionalMillis one_milli{1};
constexpr std::array timeout_parameters{
    TimeoutParameter{"timeout", one_milli},
    TimeoutParameter{"socket_timeout", one_second},
    TimeoutParameter{"read_timeout", one_second},
    TimeoutParameter{"write_timeout", one_second},
    TimeoutParameter{"commandtimeout", one_milli},
    TimeoutParameter{"sockettimeout", one_milli},
    TimeoutParameter{"synctimeout", one_milli},
    TimeoutParameter{"asynctimeout", one_milli},
    TimeoutParameter{"socket_connect_timeout", one_second, true},
    TimeoutParameter{"connect_timeout", one_second, true},
    TimeoutParameter{"dial_timeout", one_second, true},
    TimeoutParameter{"connecttimeout", one_milli, true}};

/// The units of Go and of Lettuce.
constexpr std::string_view url_time_units = " ns us µs ms s m h d ";

}  // namespace

std::optional<Millis> take_timeout(Url& url) {
  FractionalMillis request{};
  FractionalMillis connecting{};
  for (const TimeoutParameter& parameter : timeout_parameters) {
    const std::string text = url.take({parameter.name}).value_or("");
    if (text.empty()) continue;
    const bool negative = text.starts_with('-');
    const ParsedDuration parsed =
        read_duration(text.substr(negative ? 1 : 0), {url_time_units, parameter.unit});
    const FractionalMillis length = negative ? -parsed.length : parsed.length;
    if (!parsed || length > max_ttl) {
      bad_url(std::string{parameter.name} +
              " is not a time of at most 365 days, such as 5s or 500ms");
    }
    // Lettuce means milliseconds by it, but redis-py the seconds to wait for its pool.
    const bool may_be_for_a_pool =
        parameter.name == "timeout" && length < one_second && parsed.unit.empty();
    FractionalMillis& longest = parameter.connecting ? connecting : request;
    if (!may_be_for_a_pool) longest = std::max(longest, length);
  }
  // Zero and less mean "no limit" or "the default". Every call here has a limit.
  if (request == FractionalMillis::zero() && connecting <= default_timeout) return std::nullopt;
  return std::max(Millis{1}, std::chrono::round<Millis>(std::max(request, connecting)));
}

std::optional<Millis> take_restart_grace(Url& url) {
  const std::string text = url.take({"restart_grace"}).value_or("");
  if (text.empty()) return std::nullopt;
  const ParsedDuration parsed = read_duration(text, {url_time_units, one_second});
  const bool lacks_unit = parsed.unit.empty() && parsed.length != FractionalMillis::zero();
  if (!parsed || lacks_unit || parsed.length > max_ttl) {
    bad_url("restart_grace is not a time of at most 365 days with a unit, such as 5s or 0s");
  }
  return std::chrono::ceil<Millis>(std::chrono::round<std::chrono::microseconds>(parsed.length));
}

void drop_tuning(Url& url) {
  for (const auto& [name, remedy] : unsupported_parameters) {
    if (url.take({name}).value_or("").empty()) continue;
    bad_url(std::string{name} + " is not supported; " + std::string{remedy});
  }
  for (const std::string_view name :
       {"ssl_validate_ocsp", "ssl_validate_ocsp_stapled", "checkcertificaterevocation"}) {
    if (!url.take_flag({name}).value_or(false)) continue;
    bad_url(std::string{name} + " is not supported; latchkey doesn't check for revocation");
  }
  std::erase_if(url.parameters, [](const Url::Parameter& each) {
    return each.name.find(' ') == std::string::npos &&
           ignored_parameters.find(std::string{' '}.append(each.name).append(" ")) !=
               std::string_view::npos;
  });
}

}  // namespace latchkey::detail::redis
