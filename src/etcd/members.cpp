#include "etcd/members.hpp"

#include <netdb.h>

#include <array>
#include <memory>

namespace latchkey::detail::etcd {
namespace {

using Addresses = std::vector<std::string>;

std::string in_url_form(std::string host, std::uint16_t port) {
  if (const std::size_t zone = host.find('%'); zone != std::string::npos) {
    host.insert(zone + 1, "25");
  }
  return Endpoint{std::move(host), port}.text();
}

Result<Addresses> addresses_of(const Endpoint& endpoint, bool may_block) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = may_block ? 0 : AI_NUMERICHOST;
  addrinfo* list = nullptr;
  const int error = getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &list);
  if (error != 0) {
    return outage("cannot resolve " + quote(endpoint.host) + ": " + gai_strerror(error));
  }
  Addresses addresses;
  for (const addrinfo* each = list; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, host.data(), host.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      addresses.push_back(in_url_form(host.data(), endpoint.port));
    }
  }
  freeaddrinfo(list);
  if (addresses.empty()) return outage(quote(endpoint.host) + " has no address");
  return addresses;
}

}  // namespace

Members::Members(Loop& loop, const Config& config,
                 std::function<void(std::optional<Fault>)> on_resolved)
    : loop_{loop}, on_resolved_{std::move(on_resolved)} {
  for (const Endpoint& endpoint : config.endpoints) {
    const bool renamed = config.tls && !config.tls->server_name.empty();
    const std::string host =
        in_url_form(renamed ? config.tls->server_name : endpoint.host, endpoint.port);
    members_.push_back({endpoint, (config.tls ? "https://" : "http://") + host + "/v3/"});
  }
}

bool Members::resolve() {
  if (!addresses_.empty()) return true;
  Member& member = members_[current_];
  if (member.resolving) return false;

  const auto result = std::make_shared<Result<Addresses>>(addresses_of(member.endpoint, false));
  if (Addresses* numeric = std::get_if<Addresses>(result.get())) {
    addresses_ = std::move(*numeric);
    return true;
  }
  const auto then = [this, result, index = current_] {
    members_[index].resolving = false;
    if (index != current_) return;
    if (Fault* fault = std::get_if<Fault>(result.get())) return on_resolved_(std::move(*fault));
    addresses_ = std::get<Addresses>(std::move(*result));
    on_resolved_(std::nullopt);
  };
  member.resolving = true;
  if (!loop_.offload(
          [result, endpoint = member.endpoint] { *result = addresses_of(endpoint, true); }, then)) {
    *result = outage("cannot start a thread to resolve the host name");
    loop_.defer(then);
  }
  return false;
}

void Members::move_on() {
  ++turn_;
  if (!addresses_.empty()) addresses_.erase(addresses_.begin());
  if (addresses_.empty()) current_ = (current_ + 1) % members_.size();
}

}  // namespace latchkey::detail::etcd
