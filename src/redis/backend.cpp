#include "redis/backend.hpp"

#include <lua_scripts.hpp>

#include <latchkey/client.hpp>
#include <latchkey/detail/access.hpp>
#include <latchkey/detail/runtime.hpp>

#include "net/reserved_keys.hpp"
#include "redis/decode.hpp"
#include "redis/inspection.hpp"
#include "redis/inventory.hpp"
#include "redis/scan.hpp"

namespace latchkey::detail::redis {
namespace {

/// Set only if scripts are forbidden as such. Other errors, such as a denied key, don't say so.
std::optional<Fault> scripts_disabled(const Response& response) {
  if (!response.error) return std::nullopt;
  const Fault& fault = response.error->fault;
  const bool denied = fault.cause.find("no permissions to run") != std::string::npos;
  if (response.error->kind != ServerError::Kind::no_command && !denied) return std::nullopt;
  return Fault{fault.code == Errc::denied ? Errc::denied : Errc::unsupported,
               "locks are renewed and released with EVAL and EVALSHA, but " + fault.cause};
}

Client connect(std::string_view url, ClientOptions options) {
  Config config = Config::parse(url, options);
  prepare(config);
  options = config.added_to(std::move(options));
  return Access::make_client(
      std::move(options),
      [config = std::move(config)](Loop& loop, Listener& listener, const ClientOptions& checked) {
        return std::make_unique<RedisBackend>(
            loop, listener, checked, config,
            connect_options(loop, config, checked, credentials_source(loop, listener, checked)));
      });
}

}  // namespace

void prepare(Config& config) {
  if (config.tls) {
    std::vector<std::string> names;
    for (const Endpoint& endpoint : config.endpoints) {
      if (!is_numeric(endpoint)) names.push_back(endpoint.host);
    }
    config.tls_context = TlsContext::create(*config.tls, std::move(names));
  }
  side_key({}, 0,
           {});  // It builds a table on first use, which is better done here than in the loop.
}

ConnectOptions connect_options(Loop& loop, const Config& config, const ClientOptions& options,
                               std::shared_ptr<CredentialsSource> credentials) {
  return {.timeout = timeout_of(options),
          .tls = tls_source(loop, config.tls_context),
          .credentials = config.credentials,
          .credentials_source = std::move(credentials),
          .database = config.database,
          .probe_key = side_key(options.prefix, 0, "ping"),
          .restart_grace = restart_grace_of(options),
          .needs_status = options.restart_grace > Millis::zero(),
          .grace_key = side_key(options.prefix, 0, "grace")};
}

Command load_release_script() {
  return {"SCRIPT", "LOAD", scripts::release.source};
}

RedisBackend::RedisBackend(Loop& loop, Listener& listener, const ClientOptions& options,
                           Config config, ConnectOptions connect)
    : loop_{loop},
      listener_{listener},
      options_{options},
      router_{loop, listener, options, std::move(config), std::move(connect)} {}

Millis RedisBackend::default_ttl() const {
  // With stock settings, Sentinel takes 30 s to call a primary down.
  return router_.can_fail_over() ? std::chrono::seconds{60} : Backend::default_ttl();
}

void RedisBackend::validate_key(std::string_view key) const {
  reject_if_reserved("key", key);
}

std::string RedisBackend::side_key(std::string_view kind, std::string_view key) const {
  return redis::side_key(options_.prefix, slot_of(key), kind, key);
}

std::string RedisBackend::shared_side_key(std::string_view kind, std::string_view key) const {
  return redis::side_key(std::string{key} + ':', slot_of(key), kind);
}

std::vector<std::string> RedisBackend::possible_side_keys(std::string_view kind,
                                                          std::string_view key) const {
  std::vector<std::string> keys;
  for (const std::string_view prefix : possible_prefixes(key, options_.prefix.size())) {
    keys.push_back(redis::side_key(prefix, slot_of(key), kind, key));
  }
  return keys;
}

// PING, and a script by its hash and by its text, in one round trip. Without scripts a lock would
// be granted, and could never be released.
void RedisBackend::ping(Done<bool> done) {
  struct Outcome {
    Done<bool> done;
    int unanswered = 3;
    std::optional<Fault> fault = {};

    void add(std::optional<Fault> another) {
      if (!fault) fault = std::move(another);
      if (--unanswered == 0) fault ? done(std::move(*fault)) : done(true);
    }
  };
  const auto outcome = std::make_shared<Outcome>(Outcome{std::move(done)});
  const std::string key = redis::side_key(options_.prefix, 0, "ping");
  const Slot slot = slot_of(key);

  router_.send({{"PING"}, slot, [outcome](const Response& response) {
                  if (response.error) return outcome->add(response.error->fault);
                  outcome->add(response.reply.text() == "PONG" ? std::nullopt
                                                               : std::optional{unexpected_reply()});
                }});
  const auto on_script = [outcome](const Response& response) {
    outcome->add(scripts_disabled(response));
  };
  Command script{scripts::ping, {key}, {}};
  router_.send({script, slot, on_script});
  script.inline_script();
  router_.send({std::move(script), slot, on_script});
}

void RedisBackend::inspect(const std::string& key, Done<LockInfo> done) {
  inspect_lock(loop_, router_, options_, key, std::move(done));
}

std::shared_ptr<Scan> RedisBackend::scan(KeyFilter filter) {
  return make_scan(loop_, router_, std::move(filter));
}

void RedisBackend::locks_among(std::vector<std::string> keys, Done<std::vector<std::string>> done) {
  redis::locks_among(router_, std::move(keys), std::move(done));
}

void RedisBackend::describe(Done<NodeReports> done) {
  if (router_.in_cluster() || !router_.config().service.empty()) {
    inventory_ = std::make_shared<Inventory>(loop_, router_.config(), router_.connect_options(),
                                             options_.prefix, std::move(done), inventory_);
    return;
  }
  const auto report = std::make_shared<NodeReport>(NodeReport{.address = address()});
  if (router_.behind_strict_proxy()) {
    report->withheld =
        "this proxy doesn't pass INFO on; check each server behind it, and keep auto_eject_hosts "
        "off";
    return loop_.defer([report, done = std::move(done)] { done(NodeReports{*report}); });
  }
  const auto on_write = [report, done](const Response& response) {
    if (response.error) report->refusal = write_refusal(*response.error);
    done(NodeReports{*report});
  };
  const auto on_info = [this, report, on_write, done = std::move(done)](const Response& response) {
    if (router_.in_cluster()) return describe(done);  // The first connection has just shown that.
    if (const auto& error = response.error) {
      if (!error->forbidden()) return done(error->fault);
      report->withheld = error->fault.cause;
    }
    report->facts = parse_info(response.reply.text().value_or(""));
    router_.send({trial_write(router_.connect_options().probe_key), 0, on_write});
  };
  router_.send({{"INFO"}, 0, on_info});
}

}  // namespace latchkey::detail::redis

namespace latchkey {

Client::Client(std::string_view url, ClientOptions options)
    : Client{detail::redis::connect(url, std::move(options))} {}

}  // namespace latchkey
