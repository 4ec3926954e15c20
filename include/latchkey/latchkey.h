/// @file
/// The C API: locks on Redis for C99, older C++, code without exceptions and other languages.
/// Link `latchkey::c`, or the pkg-config module `latchkey-c`.
///
/// - No exception leaves these functions. One that can fail returns a `latchkey_status`, and takes
///   a `latchkey_error` last, which may be null.
/// - Strings end with a NUL, and are copied. Times are in milliseconds.
/// - Any thread may use a handle, also at the same time as others, until it is freed.
#ifndef LATCHKEY_LATCHKEY_H
#define LATCHKEY_LATCHKEY_H

// NOLINTBEGIN(modernize-*, bugprone-macro-parentheses): this is C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/// What became of a call. Later versions may add values: treat any that you don't know as a
/// failure.
typedef enum latchkey_status {
  LATCHKEY_OK = 0,                ///< It worked.
  LATCHKEY_BUSY = 1,              ///< Someone else held the lock for the whole wait.
  LATCHKEY_NOT_HELD = 2,          ///< There is no lease to extend, or it was released before.
  LATCHKEY_LOST = 3,              ///< The lease ended before the release: others may have got in.
  LATCHKEY_INVALID_ARGUMENT = 4,  ///< A null pointer, or a bad URL, name or option.
  LATCHKEY_UNAVAILABLE = 5,       ///< No usable answer came in time.
  LATCHKEY_DENIED = 6,            ///< A password, ACL or certificate was not accepted.
  LATCHKEY_REFUSED = 7,           ///< The server answered no: it is out of memory, say.
  LATCHKEY_UNSUPPORTED = 8,       ///< The server or this library can't honour an option.
  LATCHKEY_NOT_REPLICATED = 9,    ///< Too few replicas confirmed in time.
  LATCHKEY_SYSTEM_ERROR = 10,     ///< Anything else, such as this process being out of memory.
  LATCHKEY_CANCELLED = 11         ///< The wait was ended through its `latchkey_stop`.
} latchkey_status;

/// Where a call explains its status. It needs no initialising and no freeing.
typedef struct latchkey_error {
  /// One line of UTF-8 that never holds a password, cut to fit. Empty after `LATCHKEY_OK`.
  char message[1024];
} latchkey_error;

/// A handle to one Redis: a server, a Sentinel set or a Cluster. Make one and keep it.
typedef struct latchkey_client latchkey_client;

/// One acquisition of a lock. It may outlive its client. In a forked child it is not held.
typedef struct latchkey_lock latchkey_lock;

/// A request to stop waiting, which any number of `latchkey_acquire` calls may share.
typedef struct latchkey_stop latchkey_stop;

/// For `latchkey_client_options::flags`: grant locks on a server that is evicting keys.
#define LATCHKEY_ALLOW_EVICTION UINT64_C(1)
/// For `latchkey_client_options::flags`: grant locks at once after a restart or a promotion.
#define LATCHKEY_NO_RESTART_GRACE UINT64_C(2)
/// For `latchkey_lock_options::flags`: don't renew the lease, so that it ends after its TTL.
#define LATCHKEY_NO_WATCHDOG UINT64_C(4)
/// For `latchkey_lock_options::flags`: don't wait for any replica to confirm the lock.
#define LATCHKEY_NO_REPLICAS UINT64_C(8)
/// For `latchkey_lock_options::flags`: take a read lock, which excludes only other kinds of lock.
#define LATCHKEY_SHARED UINT64_C(16)
/// For `latchkey_client_options::flags`: `latchkey_lock_free` sends the release and doesn't wait
/// for the reply. Other clients may find the lock busy until it has arrived.
#define LATCHKEY_BACKGROUND_RELEASE UINT64_C(32)

/// Options for `latchkey_client_new`. Set `size`; in any other field, zero or null is the default.
typedef struct latchkey_client_options {
  size_t size;                  ///< `sizeof(latchkey_client_options)`, so that the struct can grow.
  const char* prefix;           ///< Put before every name to make its key.
  const char* tls_ca_file;      ///< PEM authorities to trust; by default, the system's.
  const char* tls_cert_file;    ///< PEM client certificate chain.
  const char* tls_key_file;     ///< Its key; by default, it is in `tls_cert_file`.
  const char* tls_server_name;  ///< Name to send (SNI) and to verify; by default, the host's.
  bool tls_skip_verify;         ///< Don't check the server's certificate or name.
  int64_t timeout_ms;           ///< Bounds each call, apart from its wait; by default, 2 s.
  int64_t restart_grace_ms;  ///< For holders to take locks back after a restart; by default, 1 s.
  uint64_t flags;            ///< Any of those above that are for a client.
} latchkey_client_options;

/// Options for `latchkey_acquire`. Set `size`; in any other field, zero or null is the default.
typedef struct latchkey_lock_options {
  size_t size;          ///< `sizeof(latchkey_lock_options)`, so that the struct can grow.
  const char* owner;    ///< Shown to whoever inspects the lock.
  bool watchdog;        ///< Has no effect: the lease is renewed unless `flags` says otherwise.
  bool fencing;         ///< Give the grant a number that rises with each holder: `latchkey_fence`.
  int32_t replicas;     ///< How many must confirm a grant or renewal; by default, all online.
  int64_t ttl_ms;       ///< From 10 ms to 365 days; by default 30 s, or 60 s with replicas.
  int64_t max_hold_ms;  ///< The lease never runs past this, whatever renews it.
  int64_t margin_ms;    ///< Treat the lease as over this much early, to leave time for stopping.
  uint64_t flags;       ///< `LATCHKEY_NO_WATCHDOG`, `LATCHKEY_NO_REPLICAS`, `LATCHKEY_SHARED`.
  size_t permits;       ///< Take a permit, as soon as fewer than this many are held.
  const latchkey_stop* stop;  ///< Ends the wait, with `LATCHKEY_CANCELLED`.
} latchkey_lock_options;

/// Initialises a `latchkey_client_options` to the defaults.
#define LATCHKEY_CLIENT_OPTIONS_INIT \
  { sizeof(latchkey_client_options), NULL, NULL, NULL, NULL, NULL, false, 0, 0, 0 }

/// Initialises a `latchkey_lock_options` to the defaults.
#define LATCHKEY_LOCK_OPTIONS_INIT \
  { sizeof(latchkey_lock_options), NULL, false, false, 0, 0, 0, 0, 0, 0, NULL }

/// A `wait_ms` without a limit.
#define LATCHKEY_WAIT_FOREVER INT64_MAX

/// The version of the library that is running, such as "0.2.0".
const char* latchkey_version(void);

/// Makes a client for a `redis://`, `rediss://`, `unix://` or `redis+sentinel://` URL, or for
/// `host:port`. It does no network I/O. `options` may be null. After a failure `*client` is null.
latchkey_status latchkey_client_new(const char* url, const latchkey_client_options* options,
                                    latchkey_client** client, latchkey_error* error);

/// Fails unless a lock could be taken. For failing early at start-up.
latchkey_status latchkey_ping(const latchkey_client* client, latchkey_error* error);

/// Frees a client, after waiting up to its timeout for unfinished releases. Null is ignored.
void latchkey_client_free(latchkey_client* client);

/// Makes a stop that has not been requested. After a failure `*stop` is null.
latchkey_status latchkey_stop_new(latchkey_stop** stop, latchkey_error* error);

/// Ends every wait that has this stop, now and later. Not from a signal handler. Null is ignored.
void latchkey_stop_request(latchkey_stop* stop);

/// Frees a stop that no call is using. Null is ignored.
void latchkey_stop_free(latchkey_stop* stop);

/// Takes the lock `name`, waiting its turn for up to `wait_ms`: 0 for not at all, or
/// `LATCHKEY_WAIT_FOREVER`. A negative wait is an invalid argument. `options` may be null. The lock
/// is renewed until it is released, and is not reentrant.
///
/// After `LATCHKEY_OK`, pass `*lock` to `latchkey_lock_free` in the end. After `LATCHKEY_BUSY` or a
/// failure, `*lock` is null.
latchkey_status latchkey_acquire(const latchkey_client* client, const char* name, int64_t wait_ms,
                                 const latchkey_lock_options* options, latchkey_lock** lock,
                                 latchkey_error* error);

/// Whether the lease still runs. No I/O. Once false it stays false; false for null.
bool latchkey_held(const latchkey_lock* lock);

/// How much longer the lease runs without a renewal. No I/O. 0 for null.
int64_t latchkey_remaining_ms(const latchkey_lock* lock);

/// This acquisition's UUID, which lasts until the lock is freed. "" for null.
const char* latchkey_token(const latchkey_lock* lock);

/// Gives a number above that of every earlier holder, for the resource to check. The lock must have
/// been taken with `fencing`. After a failure `*fence` is 0.
latchkey_status latchkey_fence(const latchkey_lock* lock, int64_t* fence, latchkey_error* error);

/// Makes the lease last at least `ttl_ms` from now, within `max_hold_ms`; it never shortens it.
/// `LATCHKEY_NOT_HELD` if it was lost or released.
latchkey_status latchkey_extend(latchkey_lock* lock, int64_t ttl_ms, latchkey_error* error);

/// Has `callback(context)` called once if the lease is lost or runs out, but not on a release. A
/// lock takes one callback.
///
/// It runs on a library thread, or inside this call if the lease is lost already. It may block, and
/// may call any function here, `latchkey_lock_free` included. It must return: no exception,
/// `longjmp` or `pthread_exit`.
latchkey_status latchkey_on_lost(latchkey_lock* lock, void (*callback)(void* context),
                                 void* context, latchkey_error* error);

/// Releases the lock, within the client's timeout. The handle must still be freed.
///
/// - `LATCHKEY_OK`: it was held until now.
/// - `LATCHKEY_LOST`: the lease had ended first.
/// - `LATCHKEY_UNAVAILABLE`: no answer said which. The release goes on in the background.
/// - `LATCHKEY_NOT_HELD`: it was released before, or inherited through `fork`.
latchkey_status latchkey_release(latchkey_lock* lock, latchkey_error* error);

/// Releases the lock if that is still to do, and frees the handle. Null is ignored. If the lock was
/// lost and no call has told of that, this writes one line to standard error.
///
/// If the lock's callback is running on another thread, this waits for it, and it never runs later.
/// So its context may be freed next; but don't hold a mutex here that the callback takes.
void latchkey_lock_free(latchkey_lock* lock);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, bugprone-macro-parentheses)

#endif
