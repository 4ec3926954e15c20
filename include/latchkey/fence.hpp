#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <concepts>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/recipes/coroutine_result.hpp>
#include <latchkey/detail/recipes/values.hpp>

/// @file
/// The resource's half of fencing. Each of these remembers the highest fence that has touched the
/// resource, accepts that one or a higher one, and throws `stale_fence` for a lower one. Reads
/// count: otherwise a paused holder could still write between the next holder's read and its write.

namespace latchkey {

/// Guards one resource in this process. Thread-safe; not reentrant.
class FenceGuard {
 public:
  /// Checks `fence` and runs `access` as one step: no other `run` of this guard overlaps it.
  template <std::invocable Access>
  decltype(auto) run(std::int64_t fence, Access&& access) {
    static_assert(!detail::coroutine_result<std::invoke_result_t<Access>>,
                  "FenceGuard::run can't await a coroutine, which would go on outside the guard");
    const std::lock_guard guard{mutex_};
    if (fence < highest_) {
      throw Error{Errc::stale_fence, "fence " + std::to_string(fence) + " is below " +
                                         std::to_string(highest_) +
                                         ", which has used the resource"};
    }
    highest_ = fence;
    return std::invoke(std::forward<Access>(access));
  }

 private:
  std::mutex mutex_;
  std::int64_t highest_ = 0;
};

/// Reads the fenced value at `prefix + name`, and stamps it with `fence` even if it is unset. The
/// key is a hash that only these two functions should write, and is not the lock's own key.
inline std::optional<std::string> fenced_get(const Client& client, StringView name,
                                             std::int64_t fence) {
  detail::ClientState& state = *detail::Access::state(client);
  detail::Values& values = detail::values_of(state);
  const std::string key = detail::fenced_key(state, name, fence);
  return state.ask<detail::Value>("cannot read", key, [&](detail::Done<detail::Value> done) {
    values.fenced_get(key, fence, std::move(done));
  });
}

/// Writes a value of up to 16 MiB. After `stale_fence` nothing was written; after `unavailable` it
/// may have been.
inline void fenced_set(const Client& client, StringView name, StringView value,
                       std::int64_t fence) {
  detail::ClientState& state = *detail::Access::state(client);
  detail::Values& values = detail::values_of(state);
  detail::check_value(name, value);
  const detail::Write write{detail::fenced_key(state, name, fence), std::string{value}, fence,
                            state.next_write_number()};
  auto result = state.try_ask<bool>(
      [&](detail::Done<bool> done) { values.fenced_set(write, std::move(done)); });
  auto* fault = std::get_if<detail::Fault>(&result);
  if (fault == nullptr) return;
  if (fault->code == Errc::stale_fence && fault->may_have_run) {
    *fault = detail::outage(
        "a reply was lost, and a later holder has written since; this write may "
        "have come before that one");
  }
  throw state.error("cannot write", write.key, *fault);
}

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
