#include <algorithm>
#include <utility>

#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/detail/lock/backend.hpp>

namespace latchkey::detail {

ClientOptions validated(ClientOptions options) {
  const auto require = [](bool condition, const char* why) {
    if (!condition) reject(std::string{"bad ClientOptions: "} + why);
  };
  require(timeout_of(options) > Millis::zero(), "timeout must be positive");
  require(options.spin >= Duration::zero(), "spin is negative");
  require(options.long_hold >= Millis::zero(), "long_hold is negative");
  require(restart_grace_of(options) >= Millis::zero() && restart_grace_of(options) <= max_ttl,
          "restart_grace must be from 0 to 365 days");
  require(options.prefix.size() <= max_name_size, "prefix is longer than 64 KiB");
  options.timeout = std::chrono::floor<Millis>(clamped(timeout_of(options)));
  options.spin = clamped(options.spin);
  return options;
}

std::string make_token(const ClientOptions& options) {
  constexpr std::size_t fourth_group = 19;
  std::string token = random_uuid();
  if (restart_grace_of(options) >= default_restart_grace) {
    grace_mark.copy(&token[fourth_group], grace_mark.size());
  } else if (token.compare(fourth_group, grace_mark.size(), grace_mark) == 0) {
    token[fourth_group] = 'a';
  }
  return token;
}

std::string key_for(const Backend& backend, const ClientOptions& client, std::string name) {
  if (name.empty() || name.size() > max_name_size) {
    reject("the name " + quote(name) + " has " + std::to_string(name.size()) +
           " bytes; it must have from 1 to 65536");
  }
  name.insert(0, client.prefix);
  reject_if_reserved("key", name);
  backend.validate_key(name);
  return name;
}

AcquireArguments make_arguments(const Backend& backend, const ClientOptions& client,
                                std::vector<std::string> names, Mode mode, LockOptions options,
                                Duration wait) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  if (names.empty() || names.size() > max_names) {
    reject("Resource::all has " + std::to_string(names.size()) + " names; it takes from 1 to 1024");
  }
  const std::string& name = names.front();
  const auto require = [&name](bool condition, const char* why) {
    if (!condition) reject("cannot lock " + quote(name) + ": " + why);
  };

  const Millis ttl = options.ttl.value_or(backend.default_ttl());
  check_duration("the TTL", name, ttl);
  const bool capped = options.max_hold != Millis::zero();
  require(!capped || options.max_hold >= min_ttl, "max_hold must be 0 or at least 10 ms");
  mode.ttl = capped ? std::min(ttl, options.max_hold) : ttl;
  require(options.margin >= Millis::zero(), "margin is negative");
  require(clamped(options.margin) < mode.ttl - drift(mode.ttl),
          "margin leaves nothing of the lease; lower it, or raise ttl and max_hold");
  require(options.owner.size() <= max_name_size, "owner is longer than 64 KiB");
  require(options.replicas.value_or(0) >= 0, "replicas is negative");
  require(mode.sharing != Sharing::permit || mode.permits > 0, "it needs at least 1 permit");
  if (mode.sharing == Sharing::permit && options.fencing) {
    throw Error{Errc::unsupported,
                "cannot fence a permit of " + quote(name) +
                    ": its holders overlap, so no order of fences separates them"};
  }
  mode.fencing = options.fencing;
  mode.may_be_provisional = options.watchdog && names.size() == 1;
  mode.replicas = options.replicas.value_or(every_replica);

  for (std::string& each : names) each = key_for(backend, client, std::move(each));
  const LeasePolicy policy{ttl, capped ? clamped(options.max_hold) : forever, options.margin,
                           options.watchdog};
  return {std::move(names), std::move(options.owner), mode, policy, wait, !options.ttl};
}

}  // namespace latchkey::detail
