#include "cli/period.hpp"

#include <latchkey/break_lock.hpp>
#include <latchkey/detail/access.hpp>
#include <latchkey/detail/period_lock.hpp>

namespace latchkey::cli {

std::optional<UsedPeriod> find_period(const Client& client, const std::string& name) {
  detail::ClientState& state = *detail::Access::state(client);
  detail::Backend& backend = state.backend();
  const std::string key = detail::key_for(backend, state.options(), name);
  const auto markers = backend.possible_side_keys(detail::PeriodLock::side_key_kind, key);
  std::size_t denied = 0;
  for (const std::string& marker : markers) {
    const auto result =
        state.try_ask<LockInfo>([&](auto done) { backend.inspect(marker, std::move(done)); });
    if (const auto* fault = std::get_if<detail::Fault>(&result)) {
      if (fault->code == Errc::denied && ++denied < markers.size()) continue;
      throw state.error("cannot read the period of", key, *fault);
    }
    const auto& runs = std::get<LockInfo>(result).holders;
    if (!runs.empty()) return UsedPeriod{marker, runs.front()};
  }
  return std::nullopt;
}

bool reset_period(const Client& client, const UsedPeriod& period) {
  return detail::break_key(*detail::Access::state(client), period.key, period.run.token,
                           {.keep_out = false});
}

}  // namespace latchkey::cli
