#pragma once

#include <poll.h>
#include <semaphore.h>

#include <span>
#include <vector>

#include <latchkey/detail/base/system.hpp>

#include "platform/os.hpp"

// The platform layer, on Linux's own system calls. (`linux` is a macro in the GNU dialects.)
namespace latchkey::detail::on_linux {

/// Fills at most 256 bytes from the kernel's entropy. False, with `errno` set, if there is none.
bool fill_random(std::span<unsigned char> bytes);

/// A stream socket that doesn't block and closes on `exec`. Empty, with `errno` set, on failure.
Descriptor open_socket(int family);

/// False if the time ran out, or a signal came.
bool poll_for(std::vector<pollfd>& fds, Duration limit);

/// A descriptor that is readable from `raise` until `reset`. Not thread-safe.
class WakeEvent {
 public:
  WakeEvent();
  [[nodiscard]] int fd() const { return fd_.get(); }
  void raise();
  void reset();

 private:
  Descriptor fd_;
  bool raised_ = false;
};

/// What an idle thread sleeps on. One thread may `wait` while another calls `set_by`; apart from
/// that it is not thread-safe.
class Alarm {
 public:
  Alarm();
  /// Only ever moves it earlier: a needless wake-up is cheaper than a system call for each lock.
  void set_by(Time time);
  void reset();
  /// Until `Clock` reaches the time that is set, or the peer of one of `sockets` hangs up, which
  /// makes it true. Input that another thread reads at once doesn't end the wait.
  bool wait(std::span<const int> sockets);

 private:
  Descriptor fd_;
  Time at_ = never;
  std::vector<pollfd> polled_;
};

/// Unlike the standard one, it may be destroyed by the thread that `post` has just woken.
class Semaphore {
 public:
  Semaphore() { sem_init(&semaphore_, 0, 0); }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() { sem_destroy(&semaphore_); }

  void post() { sem_post(&semaphore_); }
  bool try_wait() { return sem_trywait(&semaphore_) == 0; }
  void wait() {
    while (sem_wait(&semaphore_) != 0) {
    }
  }

 private:
  sem_t semaphore_{};
};

}  // namespace latchkey::detail::on_linux
