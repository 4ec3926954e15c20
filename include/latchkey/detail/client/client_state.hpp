#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/detail/base/fault.hpp>
#include <latchkey/detail/base/per_process.hpp>
#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/detail/store/store.hpp>
#include <latchkey/health.hpp>
#include <latchkey/options.hpp>
#include <latchkey/release_result.hpp>

// The way from the public headers to the state machines. It only declares, so that the machines are
// compiled once, in src/client, and not again in each of a user's files.
namespace latchkey::detail {

struct Activity;
class Lease;
class ProcessRuntime;

using LeasePtr = std::shared_ptr<Lease>;

/// As `Lease::remaining`. A caller that gets zero has heard of the loss.
Duration remaining_of(const Lease& lease) noexcept;
// As the members of Lease.
bool was_lost(const Lease& lease) noexcept;
void note_asked(const Lease& lease) noexcept;
/// The claim on its lowest key.
const Claim& claim_of(const Lease& lease) noexcept;
/// As `Lock::fence`, for a lease that may be null.
std::int64_t fence_of(const Lease* lease, std::optional<std::string_view> name);

/// A user's completion handler. Unlike `std::function`, it may hold something that only moves.
template <class... Args>
struct Handler {
  virtual ~Handler() = default;
  virtual void operator()(Args... args) = 0;

  template <class F>
  static std::unique_ptr<Handler> from(F function) {
    struct Holder final : Handler {
      explicit Holder(F&& given) : held{std::move(given)} {}
      void operator()(Args... args) override { held(std::move(args)...); }
      F held;
    };
    return std::make_unique<Holder>(std::move(function));
  }
};
using AcquireHandler = Handler<std::exception_ptr, LeasePtr>;
using ExtendHandler = Handler<std::exception_ptr, bool>;
using ReleaseHandler = Handler<ReleaseResult>;

/// What a Client's copies and its Locks share. Its members are for users' threads, outside the
/// loop.
class ClientState : public std::enable_shared_from_this<ClientState> {
 public:
  /// Checks the options. The factory runs now, and again in each forked child that uses the client.
  ClientState(ClientOptions options, StoreFactory factory);
  ~ClientState();

  [[nodiscard]] const ClientOptions& options() const { return *options_; }
  ProcessRuntime& runtime();
  /// The time on this client's clock, which `testing::Store::advance` may have moved.
  Time now();
  const Store& store();
  Backend& backend() { return *store().backend; }
  /// As `Backend::address`.
  const std::string& address();
  /// As `Client::ping`.
  void ping();
  /// As `Client::health`.
  Health health();

  /// Null: busy, or cancelled and not `must_hold`.
  LeasePtr acquire(AcquireArguments arguments, std::stop_token stop, bool must_hold);
  /// A loss that the holder has not asked about is written to standard error.
  ReleaseResult release(const LeasePtr& lease) noexcept;
  /// These two return at once, and `done` runs on a callback thread. A null lease is `not_held`.
  void async_acquire(AcquireArguments arguments, std::stop_token stop,
                     std::unique_ptr<AcquireHandler> done);
  void async_release(LeasePtr lease, std::unique_ptr<ReleaseHandler> done);
  /// Sends the release, and returns. Its result goes to the events.
  void release_in_background(const LeasePtr& lease) noexcept;
  /// Whether the lease is held. Throws if it is, and the store hasn't confirmed the extension.
  bool extend(LeasePtr lease, Millis ttl);
  void async_extend(LeasePtr lease, Millis ttl, std::unique_ptr<ExtendHandler> done);
  /// Stops renewing, so that the lease runs out, and reports `why` as a `misuse` event.
  void abandon(Lease& lease, std::string_view why) noexcept;
  /// A token that fires on loss. It has fired already if `lease` is null.
  std::stop_token watch(Lease* lease);
  /// As `Lease::leave_to_expire`.
  void leave_to_expire(Lease& lease);
  /// The same for a key that a CustomAcquire has set, at `sent` or later.
  LeasePtr leave_to_expire(ClaimPtr claim, Time sent);
  /// Releases what was left to expire, also if this client has stopped keeping it.
  Result<bool> remove_marker(Lease& lease);
  /// The same, but it only sends the request.
  void start_removing_marker(Lease& lease) noexcept;

  /// Passes on this process's holds and waits, a few at a time and outside the loop. No I/O.
  void activity(const std::function<void(const Activity&)>& on_some);

  /// For `Write::sequence`.
  std::uint64_t next_write_number() noexcept { return ++writes_; }

  /// Blocks on one request, with retries. `send` runs in the loop.
  template <class T>
  Result<T> try_ask(const std::function<void(Done<T>)>& send) {
    // Shared, since the answer may come after this call has timed out.
    const auto answer = std::make_shared<std::optional<T>>();
    Result<bool> ended = query([&send, &answer](Done<bool> done) {
      send([answer, done = std::move(done)](Result<T> result) {
        if (Fault* fault = std::get_if<Fault>(&result)) return done(std::move(*fault));
        *answer = std::get<T>(std::move(result));
        done(true);
      });
    });
    if (Fault* fault = std::get_if<Fault>(&ended)) return std::move(*fault);
    return std::move(**answer);
  }

  /// The same, but a fault is thrown. `action` reads like "cannot inspect".
  template <class T>
  T ask(std::string_view action, std::string_view key, const std::function<void(Done<T>)>& send) {
    Result<T> result = try_ask<T>(send);
    if (const Fault* fault = std::get_if<Fault>(&result)) throw error(action, key, *fault);
    return std::move(std::get<T>(result));
  }

  StoreError error(std::string_view action, std::string_view key, const Fault& fault);
  /// Calls `on_event` on this thread.
  void emit(const Event& event) const noexcept;
  /// Gives this process's releases and callbacks that are under way a bounded time to finish.
  void drain() noexcept;

 private:
  Result<bool> query(std::function<void(Done<bool>)> send);

  std::shared_ptr<const ClientOptions> options_;
  StoreFactory factory_;
  std::atomic<std::uint64_t> writes_{0};
  PerProcess<ProcessRuntime> runtime_;
};

}  // namespace latchkey::detail
