#pragma once

#include <latchkey/detail/runtime.hpp>

#include "redis/config.hpp"

namespace latchkey::detail::redis {

/// Reads the TLS files, and throws if it can't.
void prepare(Config& config);

using VerifyServer = std::function<std::optional<Fault>(const Result<Facts>&)>;

/// A back end for one Redis, however it is deployed.
std::unique_ptr<Backend> make_backend(Loop& loop, Listener& listener, const ClientOptions& options,
                                      const Config& config, VerifyServer verify = {});

}  // namespace latchkey::detail::redis
