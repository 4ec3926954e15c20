#include "support/sentinel_set.hpp"

#include <algorithm>
#include <set>
#include <sstream>
#include <vector>

namespace support {
namespace {

std::string sentinel_id(std::size_t index) {
  const std::string digits = std::to_string(index + 1);
  return std::string(40 - digits.size(), '0') + digits;
}

/// A value from a flat list of names and values.
std::string field_of(const Reply& pairs, std::string_view name) {
  for (std::size_t i = 0; i + 1 < pairs.elements.size(); i += 2) {
    if (pairs[i] == name) return pairs[i + 1].text;
  }
  return {};
}

bool promotable(const Reply& replica) {
  return field_of(replica, "flags") == "slave" && field_of(replica, "master-link-status") == "ok";
}

}  // namespace

SentinelSet::SentinelSet(SentinelOptions options)
    : options_{std::move(options)}, data_{options_.replicas, options_.redis} {
  std::vector<Port> ports(options_.sentinels);
  const auto setting = [](const char* name) {
    return std::string{"sentinel "} + name + ' ' + kService + ' ';
  };
  std::ostringstream common;
  common << setting("monitor") << "127.0.0.1 " << data_.primary().port() << ' '
         << ports.size() / 2 + 1 << '\n'
         << setting("down-after-milliseconds") << "1000\n"
         << setting("failover-timeout") << "3000\n";
  if (!options_.redis.password.empty()) {
    common << setting("auth-pass") << options_.redis.password << '\n';
  }
  // Telling the sentinels of the replicas and of each other saves seconds of discovery.
  for (std::size_t i = 0; i < options_.replicas; ++i) {
    common << setting("known-replica") << "127.0.0.1 " << data_.replica(i).port() << '\n';
  }
  std::vector<std::string> configs;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    std::ostringstream config;
    config << common.str() << "sentinel myid " << sentinel_id(i) << '\n';
    for (std::size_t peer = 0; peer < ports.size(); ++peer) {
      if (peer == i) continue;
      config << setting("known-sentinel") << "127.0.0.1 " << ports[peer].number() << ' '
             << sentinel_id(peer) << '\n';
    }
    configs.push_back(config.str());
  }

  for (std::size_t i = 0; i < ports.size(); ++i) {
    sentinels_.emplace_back(RedisOptions{.args = {"--sentinel"},
                                         .password = options_.sentinel_password,
                                         .tls = options_.redis.tls,
                                         .config = configs[i]},
                            std::move(ports[i]));
    // Redis 6.2 lacks this command, and is merely slower for it. A replica that is cut off is asked
    // for INFO once a second, so three info periods and five ping periods, after which its answer
    // is stale, must both be longer than that.
    sentinels_.back().try_call({"SENTINEL", "DEBUG", "info-period", "500", "ping-period", "300",
                                "ask-period", "200", "publish-period", "500", "tilt-period",
                                "1000"});
  }
  wait_until_settled();
}

std::string SentinelSet::addresses() const {
  std::string list;
  for (const auto& sentinel : sentinels_) {
    list.append(list.empty() ? "" : ",").append(sentinel.address());
  }
  return list;
}

std::string SentinelSet::url() const {
  const RedisOptions& redis = options_.redis;
  std::string url = redis.tls != nullptr ? "rediss+sentinel://" : "redis+sentinel://";
  if (!redis.password.empty()) url += ':' + redis.password + '@';
  url += addresses() + '/' + kService;
  char separator = '?';
  if (!options_.sentinel_password.empty()) {
    url += "?sentinel_password=" + options_.sentinel_password;
    separator = '&';
  }
  if (redis.tls != nullptr) url += separator + ("ssl_ca_certs=" + redis.tls->ca());
  return url;
}

// News comes from peers by PUBLISH, both directly and through a channel on each node.
void SentinelSet::isolate(std::size_t index) {
  sentinel(index).call({"ACL", "SETUSER", "default", "-publish"});
  for (const char* command : {"SUBSCRIBE", "SLAVEOF"}) {
    sentinel(index).call({"SENTINEL", "SET", kService, "rename-command", command, "ISOLATED"});
  }
  for (const auto& node : nodes()) node.call({"CLIENT", "KILL", "TYPE", "pubsub"});
}

void SentinelSet::rejoin() {
  for (const auto& each : sentinels_) each.call({"ACL", "SETUSER", "default", "+publish"});
  // A sentinel without the news would demote the new primary.
  primary();
  for (const auto& each : sentinels_) {
    for (const char* command : {"SUBSCRIBE", "SLAVEOF"}) {
      each.call({"SENTINEL", "SET", kService, "rename-command", command, command});
    }
  }
}

RedisServer& SentinelSet::fail_over_by(std::size_t index) {
  const RedisServer& leader = sentinel(index);
  const auto named = [&] {
    return std::stoi(leader.call({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", kService})[1].text);
  };
  const int old = named();
  wait_until("a sentinel to carry out the failover", [&] {
    // The order is repeated as in fail_over(). The state is read first, so that a failover that
    // ends between the two questions is not followed by another.
    const std::string flags = field_of(leader.call({"SENTINEL", "MASTER", kService}), "flags");
    if (named() != old) return true;
    if (flags.find("failover_in_progress") == std::string::npos) {
      leader.try_call({"SENTINEL", "FAILOVER", kService});
    }
    return false;
  });
  return *std::find_if(nodes().begin(), nodes().end(),
                       [port = named()](const RedisServer& node) { return node.port() == port; });
}

RedisServer* SentinelSet::agreed_primary() {
  std::set<std::string> ports;
  for (const auto& sentinel : sentinels_) {
    const Reply address = sentinel.try_call({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", kService});
    if (!address.elements.empty()) ports.insert(address[1].text);
  }
  for (auto& node : nodes()) {
    if (ports == std::set{std::to_string(node.port())}) return &node;
  }
  return nullptr;
}

RedisServer& SentinelSet::primary() {
  RedisServer* named = nullptr;
  wait_until("the sentinels to agree", [&] { return (named = agreed_primary()) != nullptr; });
  return *named;
}

RedisServer& SentinelSet::wait_for_new_primary(const RedisServer& old) {
  RedisServer* named = nullptr;
  wait_until("a failover", [&] {
    named = agreed_primary();
    return named != nullptr && named != &old;
  });
  return *named;
}

RedisServer& SentinelSet::fail_over() {
  const RedisServer& old = primary();
  wait_until("a sentinel to carry out the failover", [&] {
    // Only the first live sentinel is asked, lest two failovers run at once.
    for (const auto& sentinel : sentinels_) {
      const Reply state = sentinel.try_call({"SENTINEL", "MASTER", kService});
      if (state.elements.empty()) continue;
      if (field_of(state, "port") != std::to_string(old.port())) return true;
      // A sentinel drops an order that it accepted if, a tick later, the replica's INFO is stale.
      if (field_of(state, "flags").find("failover_in_progress") == std::string::npos) {
        sentinel.try_call({"SENTINEL", "FAILOVER", kService});
      }
      break;
    }
    return false;
  });
  return wait_for_new_primary(old);
}

void SentinelSet::wait_until_settled() {
  const RedisServer& current = primary();
  for (const auto& node : nodes()) {
    if (&node != &current) wait_for_sync(current, node);
  }
  for (const auto& sentinel : sentinels_) {
    wait_until("a sentinel to see every replica", [&] {
      const Reply replicas = sentinel.try_call({"SENTINEL", "REPLICAS", kService});
      return replicas.contains("no answer") ||
             (replicas.elements.size() == options_.replicas &&
              std::all_of(replicas.elements.begin(), replicas.elements.end(), promotable));
    });
  }
}

}  // namespace support
