#pragma once

#include <cstdint>
#include <memory>

// What the library needs to know of its callers' threads.
namespace latchkey::detail {

/// While one lives, `pthread_cancel` of this thread stays pending. Cancellation unwinds the stack,
/// which would end the process inside a `noexcept` function.
class DeferCancellation {
 public:
  DeferCancellation() noexcept;
  DeferCancellation(const DeferCancellation&) = delete;
  DeferCancellation& operator=(const DeferCancellation&) = delete;
  ~DeferCancellation();

 private:
  int before_ = 0;
};

/// Never 0. Unlike a thread's id, it is not used again when the thread has exited.
std::uint32_t this_thread_number() noexcept;

class ThreadExitListener {
 public:
  /// Runs on the thread that exits, after its `thread_local` destructors and before its id can be
  /// used again. It doesn't run when the whole process exits.
  virtual void on_thread_exit() noexcept = 0;

 protected:
  ~ThreadExitListener() = default;
};

// Both are for the calling thread's exit.
void add_thread_exit_listener(std::weak_ptr<ThreadExitListener> listener);
void remove_thread_exit_listener(const ThreadExitListener& listener) noexcept;

}  // namespace latchkey::detail
