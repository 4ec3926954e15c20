#pragma once

#include <cstdint>
#include <string_view>

#include "etcd/reply.hpp"

// What an error from etcd means for a request. `secret` is the password or the token that the
// request carried: a server's words are left out of the message if they repeat any of it.
namespace latchkey::detail::etcd {

Failure grpc_failure(std::int64_t code, std::string_view message, std::string_view secret);
/// What answered is not etcd's gateway: a proxy, perhaps, or another service.
Failure http_failure(int status, std::string_view body, std::string_view secret);

}  // namespace latchkey::detail::etcd
