#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <unordered_map>
#include <utility>

// Carries a completion from a latchkey thread to an Asio executor. `Asio` is a struct that
// LATCHKEY_DETAIL_ASIO_TRAITS defines, so this file includes neither flavour of Asio.
namespace latchkey::detail {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define LATCHKEY_DETAIL_ASIO_TRAITS(Name, asio, system_error)                                 \
  struct Name {                                                                               \
    using Executor = asio::any_io_executor;                                                   \
    using Context = asio::execution_context;                                                  \
    template <class AnyExecutor>                                                              \
    using DefaultToken = typename asio::default_completion_token<AnyExecutor>::type;          \
                                                                                              \
    template <class Service>                                                                  \
    static Service& service(const Executor& executor) {                                       \
      return asio::use_service<Service>(asio::query(executor, asio::execution::context));     \
    }                                                                                         \
    template <class Signature, class Token, class Initiation>                                 \
    static auto initiate(Initiation initiation, Token& token) {                               \
      return asio::async_initiate<Token, Signature>(std::move(initiation), token);            \
    }                                                                                         \
    static auto work(const Executor& executor) { return asio::make_work_guard(executor); }    \
    static auto work(const auto& handler, const Executor& fallback) {                         \
      return asio::make_work_guard(asio::get_associated_executor(handler, fallback));         \
    }                                                                                         \
    static auto slot(const auto& handler) {                                                   \
      return asio::get_associated_cancellation_slot(handler);                                 \
    }                                                                                         \
    /* The executor of an any_completion_handler can't be posted to, only dispatched to. */   \
    template <class Target>                                                                   \
    static void post(const Target& target, const Executor& through, auto function) {          \
      if constexpr (asio::can_require<Target, asio::execution::blocking_t::never_t>::value) { \
        asio::post(target, std::move(function));                                              \
      } else {                                                                                \
        asio::post(through, asio::bind_executor(target, std::move(function)));                \
      }                                                                                       \
    }                                                                                         \
    static auto aborted() { return system_error{asio::error::operation_aborted}; }            \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// The operations of one execution context that have yet to post their completions.
class AsioRegistry {
 public:
  class Entry {
   public:
    /// Destroys the handler without calling it. The context is not touched after this returns.
    virtual void abandon() = 0;

   protected:
    ~Entry() = default;
  };

  /// False if the context has shut down.
  bool add(const std::shared_ptr<Entry>& entry) {
    const std::lock_guard guard{mutex_};
    if (!shut_down_) entries_.emplace(entry.get(), entry);
    return !shut_down_;
  }

  void remove(const Entry& entry) {
    const std::lock_guard guard{mutex_};
    entries_.erase(&entry);
  }

  void shut_down() {
    std::unique_lock guard{mutex_};
    shut_down_ = true;
    const auto entries = std::exchange(entries_, {});
    guard.unlock();
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any order will do.
    for (const auto& [address, entry] : entries) entry->abandon();
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const Entry*, std::shared_ptr<Entry>> entries_;
  bool shut_down_ = false;
};

/// Asio shuts its services down before it destroys a context, which is when pending handlers go.
template <class Asio>
class AsioService final : public Asio::Context::service {
 public:
  static inline typename Asio::Context::id id;  // A second copy only makes a second service.

  explicit AsioService(typename Asio::Context& context) : Asio::Context::service{context} {}

  const std::shared_ptr<AsioRegistry> registry = std::make_shared<AsioRegistry>();

 private:
  void shutdown() override { registry->shut_down(); }
};

template <class Asio, class Handler>
class AsioOperation final : public AsioRegistry::Entry {
  using Executor = typename Asio::Executor;

 public:
  static std::shared_ptr<AsioOperation> start(const Executor& executor, Handler handler) {
    auto operation = std::make_shared<AsioOperation>(executor, std::move(handler));
    if (!operation->registry_->add(operation)) operation->abandon();
    return operation;
  }

  AsioOperation(const Executor& executor, Handler handler)
      : registry_{Asio::template service<AsioService<Asio>>(executor).registry},
        waiting_{std::make_unique<Waiting>(executor, std::move(handler))} {
    auto slot = Asio::slot(waiting_->handler);
    if (!slot.is_connected()) return;
    slot.assign([stop = stop_](auto type) mutable {
      if (type != decltype(type)::none) stop.request_stop();
    });
  }

  /// Fires on cancellation of any type, and when the context shuts down.
  [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }

  /// From any thread. The handler never runs inside this call.
  template <class... Results>
  void complete(Results... results) {
    {
      // Held while posting, so that the context can't be destroyed meanwhile.
      const std::lock_guard guard{mutex_};
      if (!waiting_) return;
      const auto executor = waiting_->handlers_work.get_executor();
      const Executor own = waiting_->work.get_executor();
      Asio::post(executor, own,
                 [waiting = std::move(waiting_), ... results = std::move(results)]() mutable {
                   if (auto slot = Asio::slot(waiting->handler); slot.is_connected()) slot.clear();
                   std::move(waiting->handler)(std::move(results)...);
                 });
    }
    registry_->remove(*this);
  }

  void abandon() override {
    std::unique_lock guard{mutex_};
    const auto waiting = std::move(waiting_);
    guard.unlock();
    stop_.request_stop();
  }

 private:
  /// The work guards keep `run()` from returning before the handler has run.
  struct Waiting {
    Waiting(const Executor& executor, Handler given)
        : handler{std::move(given)},
          work{Asio::work(executor)},
          handlers_work{Asio::work(handler, executor)} {}

    Handler handler;
    decltype(Asio::work(std::declval<Executor>())) work;
    decltype(Asio::work(std::declval<Handler>(), std::declval<Executor>())) handlers_work;
  };

  std::shared_ptr<AsioRegistry> registry_;
  std::stop_source stop_;
  std::mutex mutex_;
  std::unique_ptr<Waiting> waiting_;
};

/// Starts an operation for a handler. Tokens such as `cancel_after` and `as_tuple` ask it for its
/// executor, to make a timer or to find the default token.
template <class Asio, class Executor, class Begin>
class AsioInitiation {
 public:
  using executor_type = Executor;

  AsioInitiation(Executor executor, Begin begin)
      : executor_{std::move(executor)}, begin_{std::move(begin)} {}

  [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

  template <class Handler>
  void operator()(Handler handler) && {
    begin_(AsioOperation<Asio, Handler>::start(executor_, std::move(handler)));
  }

  /// A deferred operation can be started more than once.
  template <class Handler>
  void operator()(Handler handler) const& {
    AsioInitiation{*this}(std::move(handler));
  }

 private:
  Executor executor_;
  Begin begin_;
};

}  // namespace latchkey::detail
