#include "net/resolver.hpp"

#include <algorithm>

namespace latchkey::detail {

Resolver::Resolver(Loop& loop, const std::vector<Endpoint>& endpoints,
                   std::function<void()> on_result)
    : on_result_{std::move(on_result)} {
  for (const Endpoint& endpoint : endpoints) {
    Host& host = hosts_.emplace_back();
    auto numeric = resolve(endpoint, false);
    if (auto* addresses = std::get_if<std::vector<Address>>(&numeric)) {
      host.addresses = std::move(*addresses);
    } else {
      host.lookup.emplace(loop, [endpoint] { return resolve(endpoint, true); });
    }
  }
}

void Resolver::start() {
  for (Host& host : hosts_) {
    host.awaited = host.lookup && !host.lookup->running();
    if (!host.awaited) continue;
    host.fault.reset();
    host.lookup->run([this, &host](Result<std::vector<Address>> result) {
      host.awaited = false;
      if (Fault* fault = std::get_if<Fault>(&result)) {
        host.fault = std::move(*fault);
      } else {
        host.addresses = std::get<std::vector<Address>>(std::move(result));
      }
      on_result_();
    });
  }
}

bool Resolver::at_rest() const {
  return std::ranges::none_of(
      hosts_, [](const Host& host) { return host.lookup && host.lookup->running(); });
}

bool Resolver::busy() const {
  return std::any_of(hosts_.begin(), hosts_.end(), [](const Host& host) { return host.awaited; });
}

std::vector<Address> Resolver::addresses() const {
  std::vector<Address> all;
  for (const Host& host : hosts_) {
    for (const Address& address : host.addresses) {
      if (std::find(all.begin(), all.end(), address) == all.end()) all.push_back(address);
    }
  }
  return all;
}

std::optional<Fault> Resolver::fault() const {
  for (const Host& host : hosts_) {
    if (host.addresses.empty() && host.fault) return host.fault;
  }
  return std::nullopt;
}

}  // namespace latchkey::detail
