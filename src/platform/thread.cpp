#include <pthread.h>

#include <atomic>
#include <new>
#include <utility>
#include <vector>

#include <latchkey/detail/base/thread.hpp>
#include <latchkey/error.hpp>

namespace latchkey::detail {
namespace {

using ExitListeners = std::vector<std::weak_ptr<ThreadExitListener>>;

void notify_exit_listeners(void* value) {
  const std::unique_ptr<ExitListeners> listeners{static_cast<ExitListeners*>(value)};
  for (const auto& each : *listeners) {
    if (const auto listener = each.lock()) listener->on_thread_exit();
  }
}

/// Not a `thread_local`, whose destructor would also run in `exit`, before that of a static guard.
/// A thread has a value only while it has listeners, so an idle library can be unloaded.
struct ExitKey {
  pthread_key_t key{};
  bool valid = pthread_key_create(&key, notify_exit_listeners) == 0;

  [[nodiscard]] ExitListeners* get() const {
    return valid ? static_cast<ExitListeners*>(pthread_getspecific(key)) : nullptr;
  }
};

const ExitKey& exit_key() {
  static const ExitKey key;
  return key;
}

// Before main: a child forked while another thread initialises a static waits for it for ever.
[[maybe_unused]] const ExitKey& first_exit_key = exit_key();

}  // namespace

DeferCancellation::DeferCancellation() noexcept {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_);
}

DeferCancellation::~DeferCancellation() {
  pthread_setcancelstate(before_, nullptr);
}

std::uint32_t this_thread_number() noexcept {
  static constinit std::atomic<std::uint32_t> last{0};
  thread_local constinit std::uint32_t number = 0;
  while (number == 0) number = ++last;
  return number;
}

void add_thread_exit_listener(std::weak_ptr<ThreadExitListener> listener) {
  if (ExitListeners* listeners = exit_key().get()) {
    std::erase_if(*listeners, [](const auto& each) { return each.expired(); });
    return listeners->push_back(std::move(listener));
  }
  if (!exit_key().valid) throw Error{Errc::unavailable, "the process has no pthread key left"};
  auto listeners = std::make_unique<ExitListeners>(1, std::move(listener));
  if (pthread_setspecific(exit_key().key, listeners.get()) != 0) throw std::bad_alloc{};
  listeners.release();  // NOLINT(bugprone-unused-return-value): the key owns it now.
}

void remove_thread_exit_listener(const ThreadExitListener& listener) noexcept {
  ExitListeners* listeners = exit_key().get();
  if (listeners == nullptr) return;
  std::erase_if(*listeners, [&listener](const auto& each) {
    const auto alive = each.lock();
    return !alive || alive.get() == &listener;
  });
  if (!listeners->empty()) return;
  pthread_setspecific(exit_key().key, nullptr);
  delete listeners;
}

}  // namespace latchkey::detail
