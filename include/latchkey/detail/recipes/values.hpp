#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <latchkey/detail/client/client_state.hpp>
#include <latchkey/detail/store/values.hpp>

namespace latchkey::detail {

/// Throws `unsupported` if the store keeps none.
inline Values& values_of(ClientState& state) {
  if (Values* values = state.store().values.get()) return *values;
  throw Error{Errc::unsupported,
              state.address() + " keeps no values for latchkey; use a client of one Redis"};
}

/// The key of a fenced value. Throws `invalid_argument` for a bad name or fence.
inline std::string fenced_key(ClientState& state, std::string_view name, std::int64_t fence) {
  if (fence < 1 || fence >= std::int64_t{1} << 53) {  // Redis's scripts count in doubles.
    reject("the fence for " + quote(name) + " is " + std::to_string(fence) +
           "; it must be from 1 to 2^53 - 1, as Lock::fence() gives");
  }
  return key_for(state.backend(), state.options(), std::string{name});
}

}  // namespace latchkey::detail
