#include <algorithm>

#include <latchkey/detail/client/access.hpp>
#include <latchkey/redlock.hpp>

#include "redis/store.hpp"
#include "redlock/backend.hpp"

namespace latchkey::detail::redlock {
namespace {

redis::Config node_config(const std::string& url, std::size_t index, const ClientOptions& options) {
  redis::Config config;
  try {
    config = redis::Config::parse(url, options);
  } catch (const Error& error) {
    const std::string node = "Redlock node " + std::to_string(index + 1);
    if (url.find("://") != url.rfind("://")) {
      reject(node + " has several URLs; make each an element of the list");
    }
    throw Error{static_cast<Errc>(error.code().value()), node, error.message()};
  }
  if (!config.service.empty()) {
    reject(config.address() +
           " uses Sentinel, whose failovers forget locks; a Redlock node must be one server");
  }
  if (config.endpoints.size() > 1) {
    reject(config.address() + " lists several hosts; give each Redlock node a URL of its own");
  }
  return config;
}

/// One node's URL must not take a protection from the others, nor lack theirs by oversight.
void check_alike(const redis::Config& one, const redis::Config& other) {
  if (one.tls && !other.tls && !other.declines_tls) {
    reject(one.address() + " uses TLS and " + other.address() +
           " doesn't; write rediss:// for every Redlock node, or ssl=false for one without TLS");
  }
  if (one.restart_grace != other.restart_grace || one.allow_eviction != other.allow_eviction) {
    reject(one.address() + " and " + other.address() +
           " differ in restart_grace or allow_eviction; give every Redlock node's URL the same");
  }
}

std::vector<redis::Config> node_configs(const std::vector<std::string>& urls,
                                        const ClientOptions& options) {
  std::vector<redis::Config> configs;
  std::string listed;
  for (const std::string& url : urls) {
    redis::Config config = node_config(url, configs.size(), options);
    for (const redis::Config& earlier : configs) {
      if (earlier.endpoints != config.endpoints) continue;
      reject(config.address() +
             " is given twice; Redlock needs independent servers, not databases of one");
    }
    listed += (listed.empty() ? "" : ", ") + config.address();
    configs.push_back(std::move(config));
  }
  if (configs.size() < 3) {
    reject("Redlock needs at least three independent servers, and was given " +
           (listed.empty() ? "none" : "only " + listed) + "; for one, use latchkey::Client");
  }
  for (const redis::Config& one : configs) {
    for (const redis::Config& other : configs) check_alike(one, other);
  }
  return configs;
}

}  // namespace
}  // namespace latchkey::detail::redlock

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is public, and settled.
latchkey::Client latchkey::redlock::connect(std::vector<std::string> urls, ClientOptions options) {
  std::vector<detail::redis::Config> nodes = detail::redlock::node_configs(urls, options);
  for (detail::redis::Config& node : nodes) {
    detail::redis::prepare(node);
    options = node.added_to(std::move(options));
  }
  return detail::Access::make_client(std::move(options),
                                     detail::redlock::store_factory(std::move(nodes)));
}
