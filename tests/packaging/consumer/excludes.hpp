#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

#include <latchkey/latchkey.hpp>

inline std::string setting(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw std::runtime_error(std::string{name} + " is not set");
  return value;
}

/// Takes a lock, and says whether it kept a rival out and could be released.
inline bool excludes(const latchkey::Client& client) {
  latchkey::Lock lock{client, "packaged", {.watchdog = true}};
  const auto rival = latchkey::Lock::try_acquire(client, "packaged");
  return lock.held() && !rival.held() && lock.release() == latchkey::ReleaseResult::released;
}
