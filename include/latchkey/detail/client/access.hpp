#pragma once

#include <memory>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/resource.hpp>

namespace latchkey::detail {

/// The library's own way into Client and Resource.
struct Access {
  static Client make_client(ClientOptions options, StoreFactory factory) {
    return {std::move(options), std::move(factory)};
  }

  static const std::shared_ptr<ClientState>& state(const Client& client) {
    return client.handle_->state;
  }

  static AcquireArguments arguments(const Client& client, Resource resource, LockOptions options,
                                    Duration wait) {
    return make_arguments(
        state(client)->backend(), state(client)->options(), std::move(resource.names_),
        {.permits = resource.permits_, .sharing = resource.sharing_}, std::move(options), wait);
  }
};

}  // namespace latchkey::detail
