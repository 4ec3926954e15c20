#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <limits>
#include <string>
#include <string_view>

#include <latchkey/latchkey.h>
#include <latchkey/error.hpp>
#include <latchkey/options.hpp>
#include <latchkey/resource.hpp>

// Turns the C API's option structs into the C++ ones.
//
// The structs grow at the end only. A new field's zero must be the safe default, and it must add
// no padding, which a caller need not have cleared.
namespace latchkey::detail::c {

// The sizes that the structs first had, and so the least that a caller can pass.
constexpr std::size_t first_client_options_size =
    offsetof(latchkey_client_options, restart_grace_ms) + sizeof(int64_t);
constexpr std::size_t first_lock_options_size =
    offsetof(latchkey_lock_options, margin_ms) + sizeof(int64_t);

/// The caller's struct in this version's layout. Fields that an older caller lacks are zero, and
/// those that only a newer caller has must be.
template <class Options>
Options read_options(const Options* given, std::size_t first_size, const char* type) {
  constexpr std::size_t max_size = 4096;
  Options options{};
  if (given == nullptr) return options;
  if (given->size < first_size || given->size > max_size) {
    throw Error{Errc::invalid_argument, "the options' size is " + std::to_string(given->size) +
                                            "; set it to sizeof(" + type + ")"};
  }
  const std::string_view bytes{reinterpret_cast<const char*>(given), given->size};
  if (bytes.find_first_not_of('\0', sizeof options) != std::string_view::npos) {
    throw Error{Errc::unsupported,
                std::string{type} + " has a field set that is newer than this latchkey library"};
  }
  std::memcpy(&options, given, std::min(bytes.size(), sizeof options));
  return options;
}

inline std::string text_or_empty(const char* text) {
  return text != nullptr ? text : "";
}

inline void check_flags(uint64_t flags, uint64_t known, const char* type) {
  constexpr uint64_t all = LATCHKEY_ALLOW_EVICTION | LATCHKEY_NO_RESTART_GRACE |
                           LATCHKEY_NO_WATCHDOG | LATCHKEY_NO_REPLICAS | LATCHKEY_SHARED |
                           LATCHKEY_BACKGROUND_RELEASE;
  if ((flags & ~all) != 0) {
    throw Error{Errc::unsupported,
                std::string{type} + " has a flag set that is newer than this latchkey library"};
  }
  if ((flags & ~known) != 0) {
    throw Error{Errc::invalid_argument,
                std::string{type} + " has a flag set that belongs in the other options struct"};
  }
}

/// Whether `flag` turns off what a field sets. Throws `conflict` if both are given.
inline bool turned_off(uint64_t flags, uint64_t flag, bool field_set, const char* conflict) {
  const bool off = (flags & flag) != 0;
  if (off && field_set) throw Error{Errc::invalid_argument, conflict};
  return off;
}

inline ClientOptions client_options(const latchkey_client_options* given) {
  using std::chrono::milliseconds;
  constexpr const char* type = "latchkey_client_options";
  const auto from = read_options(given, first_client_options_size, type);
  check_flags(from.flags,
              LATCHKEY_ALLOW_EVICTION | LATCHKEY_NO_RESTART_GRACE | LATCHKEY_BACKGROUND_RELEASE,
              type);
  const bool no_grace =
      turned_off(from.flags, LATCHKEY_NO_RESTART_GRACE, from.restart_grace_ms != 0,
                 "give restart_grace_ms or LATCHKEY_NO_RESTART_GRACE, not both");
  ClientOptions options{.prefix = text_or_empty(from.prefix),
                        .allow_eviction = (from.flags & LATCHKEY_ALLOW_EVICTION) != 0};
  options.background_release = (from.flags & LATCHKEY_BACKGROUND_RELEASE) != 0;
  if (no_grace || from.restart_grace_ms != 0) {
    options.restart_grace = milliseconds{from.restart_grace_ms};
  }
  options.tls = {.ca_file = text_or_empty(from.tls_ca_file),
                 .cert_file = text_or_empty(from.tls_cert_file),
                 .key_file = text_or_empty(from.tls_key_file),
                 .server_name = text_or_empty(from.tls_server_name),
                 .verify = !from.tls_skip_verify};
  if (from.timeout_ms != 0) options.timeout = milliseconds{from.timeout_ms};
  return options;
}

inline latchkey_lock_options read_lock_options(const latchkey_lock_options* given) {
  constexpr const char* type = "latchkey_lock_options";
  const auto options = read_options(given, first_lock_options_size, type);
  check_flags(options.flags, LATCHKEY_NO_WATCHDOG | LATCHKEY_NO_REPLICAS | LATCHKEY_SHARED, type);
  return options;
}

inline Resource resource(const char* name, const latchkey_lock_options& from) {
  const bool shared = (from.flags & LATCHKEY_SHARED) != 0;
  if (from.permits == 0) return shared ? Resource::shared(name) : Resource{name};
  if (shared) throw Error{Errc::invalid_argument, "give permits or LATCHKEY_SHARED, not both"};
  if (from.permits > std::numeric_limits<int>::max())
    throw Error{Errc::invalid_argument, "permits must be from 1 to 2147483647"};
  return Resource::permit(name, static_cast<int>(from.permits));
}

inline LockOptions lock_options(const latchkey_lock_options& from) {
  using std::chrono::milliseconds;
  const bool no_watchdog = turned_off(from.flags, LATCHKEY_NO_WATCHDOG, from.watchdog,
                                      "give watchdog or LATCHKEY_NO_WATCHDOG, not both");
  const bool no_replicas = turned_off(from.flags, LATCHKEY_NO_REPLICAS, from.replicas != 0,
                                      "give replicas or LATCHKEY_NO_REPLICAS, not both");
  LockOptions options{.watchdog = !no_watchdog,
                      .fencing = from.fencing,
                      .max_hold = milliseconds{from.max_hold_ms},
                      .margin = milliseconds{from.margin_ms},
                      .owner = text_or_empty(from.owner)};
  if (no_replicas || from.replicas != 0) options.replicas = from.replicas;
  if (from.ttl_ms != 0) options.ttl = milliseconds{from.ttl_ms};
  return options;
}

}  // namespace latchkey::detail::c
