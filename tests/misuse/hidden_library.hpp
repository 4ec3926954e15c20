#pragma once

#include <cstdint>

#include <latchkey/client.hpp>

/// Calls `fenced_set` from a shared library that is built with -fvisibility=hidden.
[[gnu::visibility("default")]] void set_from_hidden_library(const latchkey::Client& client,
                                                            const char* name, const char* value,
                                                            std::int64_t fence);
