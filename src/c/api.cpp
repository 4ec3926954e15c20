#include <chrono>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include <latchkey/latchkey.h>
#include <latchkey/client.hpp>
#include <latchkey/detail/base/text.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/version.hpp>

#include "c/loss_callback.hpp"
#include "c/options.hpp"
#include "c/status.hpp"

namespace c = latchkey::detail::c;

struct latchkey_client {
  latchkey::Client client;
};

struct latchkey_stop {
  std::stop_source source;
};

struct latchkey_lock {
  latchkey::Lock lock;
  std::string name;
  std::string token{lock.token()};  // A copy, for its NUL.
  c::LossCallback on_lost = {};

  /// For outcomes that C++ gives as a value, and so without a message.
  latchkey_status report(latchkey_status status, const char* what, latchkey_error* error) const {
    const std::string shown = latchkey::detail::quote(name);
    return c::report(status, "the lock " + shown + ' ' + what, error);
  }
};

const char* latchkey_version() {
  return LATCHKEY_VERSION_STRING;
}

latchkey_status latchkey_client_new(const char* url, const latchkey_client_options* options,
                                    latchkey_client** client, latchkey_error* error) {
  return c::catching(error, [&] {
    *c::required(client, "client") = nullptr;
    c::required(url, "url");
    *client = new latchkey_client{latchkey::Client{url, c::client_options(options)}};
    return LATCHKEY_OK;
  });
}

latchkey_status latchkey_ping(const latchkey_client* client, latchkey_error* error) {
  return c::catching(error, [&] {
    c::required(client, "client")->client.ping();
    return LATCHKEY_OK;
  });
}

void latchkey_client_free(latchkey_client* client) {
  delete client;
}

latchkey_status latchkey_stop_new(latchkey_stop** stop, latchkey_error* error) {
  return c::catching(error, [&] {
    *c::required(stop, "stop") = nullptr;
    *stop = new latchkey_stop;
    return LATCHKEY_OK;
  });
}

void latchkey_stop_request(latchkey_stop* stop) {
  // On a copy, because the woken waiter may free the stop before this returns.
  if (stop != nullptr) std::stop_source{stop->source}.request_stop();
}

void latchkey_stop_free(latchkey_stop* stop) {
  delete stop;
}

latchkey_status latchkey_acquire(const latchkey_client* client, const char* name, int64_t wait_ms,
                                 const latchkey_lock_options* options, latchkey_lock** lock,
                                 latchkey_error* error) {
  return c::catching(error, [&] {
    *c::required(lock, "lock") = nullptr;
    c::required(client, "client");
    c::required(name, "name");
    // Some would mean "for ever" by -1, as in poll(), and others a deadline that has passed.
    if (wait_ms < 0) {
      return c::report(LATCHKEY_INVALID_ARGUMENT,
                       "wait_ms is negative; pass 0 not to wait, or LATCHKEY_WAIT_FOREVER", error);
    }
    const latchkey_lock_options given = c::read_lock_options(options);
    const std::stop_token stop =
        given.stop != nullptr ? given.stop->source.get_token() : std::stop_token{};
    std::unique_ptr<latchkey_lock> made{
        new latchkey_lock{latchkey::Lock::try_acquire_for(client->client, c::resource(name, given),
                                                          std::chrono::milliseconds{wait_ms},
                                                          c::lock_options(given), stop),
                          name}};
    if (made->lock.empty() && stop.stop_requested())
      return made->report(LATCHKEY_CANCELLED, "was not acquired: the wait was stopped", error);
    if (made->lock.empty()) return made->report(LATCHKEY_BUSY, "is busy", error);
    *lock = made.release();
    return LATCHKEY_OK;
  });
}

bool latchkey_held(const latchkey_lock* lock) {
  return lock != nullptr && lock->lock.held();
}

int64_t latchkey_remaining_ms(const latchkey_lock* lock) {
  return lock != nullptr ? lock->lock.remaining().count() : 0;
}

const char* latchkey_token(const latchkey_lock* lock) {
  return lock != nullptr ? lock->token.c_str() : "";
}

latchkey_status latchkey_fence(const latchkey_lock* lock, int64_t* fence, latchkey_error* error) {
  return c::catching(error, [&] {
    *c::required(fence, "fence") = 0;
    *fence = c::required(lock, "lock")->lock.fence();
    return LATCHKEY_OK;
  });
}

latchkey_status latchkey_extend(latchkey_lock* lock, int64_t ttl_ms, latchkey_error* error) {
  return c::catching(error, [&] {
    const bool held = c::required(lock, "lock")->lock.extend(std::chrono::milliseconds{ttl_ms});
    return held ? LATCHKEY_OK : lock->report(LATCHKEY_NOT_HELD, "is not held", error);
  });
}

latchkey_status latchkey_on_lost(latchkey_lock* lock, void (*callback)(void* context),
                                 void* context, latchkey_error* error) {
  return c::catching(error, [&] {
    c::required(callback, "callback");
    c::required(lock, "lock");
    if (lock->on_lost.set(lock->lock.lost(), {callback, context})) return LATCHKEY_OK;
    return lock->report(LATCHKEY_INVALID_ARGUMENT, "has a callback already", error);
  });
}

latchkey_status latchkey_release(latchkey_lock* lock, latchkey_error* error) {
  return c::catching(error, [&] {
    switch (c::required(lock, "lock")->lock.release()) {
      case latchkey::ReleaseResult::released:
        return LATCHKEY_OK;
      case latchkey::ReleaseResult::lost:
        return lock->report(LATCHKEY_LOST, "was lost before its release", error);
      case latchkey::ReleaseResult::not_held:
        return lock->report(LATCHKEY_NOT_HELD, "is not held", error);
      case latchkey::ReleaseResult::unknown:
        break;
    }
    return lock->report(LATCHKEY_UNAVAILABLE,
                        "got no answer to its release, which goes on in the background", error);
  });
}

void latchkey_lock_free(latchkey_lock* lock) {
  if (lock == nullptr) return;
  lock->on_lost.end();  // First, since the callback may be using the handle.
  delete lock;
}
