#pragma once

#include <latchkey/error.hpp>

namespace latchkey::detail {

/// Runs `call`. False if it failed in a way that time may cure; other errors pass through.
template <class Call>
bool unless_outage(const Call& call) {
  try {
    call();
    return true;
  } catch (const Error& error) {
    if (error.code() != Errc::unavailable && error.code() != Errc::not_replicated) throw;
    return false;
  }
}

}  // namespace latchkey::detail
