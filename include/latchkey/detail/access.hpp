#pragma once

#include <memory>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/request.hpp>
#include <latchkey/resource.hpp>

namespace latchkey::detail {

/// The library's own way into Client and Resource.
struct Access {
  static Client make_client(ClientOptions options, BackendFactory factory) {
    return {std::move(options), std::move(factory)};
  }

  static const std::shared_ptr<ClientState>& state(const Client& client) {
    return client.handle_->state;
  }

  static AcquireRequest request(const Client& client, Resource resource, LockOptions options,
                                Duration wait) {
    return make_request(
        state(client)->backend(), state(client)->options(), std::move(resource.names_),
        {.permits = resource.permits_, .sharing = resource.sharing_}, std::move(options), wait);
  }
};

}  // namespace latchkey::detail
