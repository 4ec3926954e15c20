#pragma once

#include <latchkey/detail/base/fault.hpp>

namespace latchkey::detail {

/// Runs `call`. False if it failed in a way that time may cure; other errors pass through.
template <class Call>
bool unless_outage(const Call& call) {
  try {
    call();
    return true;
  } catch (const StoreError& error) {
    const bool may_pass = error.code() == Errc::unavailable ||
                          error.code() == Errc::not_replicated || error.reason == Reason::full;
    if (!may_pass) throw;
    return false;
  }
}

}  // namespace latchkey::detail
