#pragma once

#include <latchkey/error.hpp>

namespace latchkey::detail {

/// Runs `request`. False if it failed in a way that time may cure; other errors pass through.
template <class Request>
bool unless_outage(const Request& request) {
  try {
    request();
    return true;
  } catch (const Error& error) {
    if (error.code() != Errc::unavailable && error.code() != Errc::not_replicated) throw;
    return false;
  }
}

}  // namespace latchkey::detail
