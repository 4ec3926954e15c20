#pragma once

#include <poll.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>
#include <vector>

#include <latchkey/detail/base/system.hpp>

#include "platform/os.hpp"

// The platform layer, on the POSIX calls that macOS, FreeBSD and Linux all have. linux.hpp says
// what each member must do, and the comments here say only what differs.
namespace latchkey::detail::portable {

bool fill_random(std::span<unsigned char> bytes);

Descriptor open_socket(int family);

/// Rounds `limit` up to a millisecond.
bool poll_for(std::vector<pollfd>& fds, Duration limit);

/// A pipe that never blocks, and is readable from `write` until `drain`. Thread-safe.
class SelfPipe {
 public:
  SelfPipe();
  [[nodiscard]] int fd() const { return read_end_.get(); }
  void write() const;
  void drain() const;

 private:
  Descriptor read_end_;
  Descriptor write_end_;
};

class WakeEvent {
 public:
  [[nodiscard]] int fd() const { return pipe_.fd(); }
  void raise();
  void reset();

 private:
  SelfPipe pipe_;
  bool raised_ = false;
};

class Alarm {
 public:
  void set_by(Time time);
  void reset() { at_ = never; }
  /// POSIX reports a hang-up as input. So any input that stays unread for 5 ms counts as one.
  bool wait(std::span<const int> sockets);

 private:
  SelfPipe moved_;
  std::atomic<Time> at_{never};
  std::vector<pollfd> polled_;
  Time look_again_at_ = never;  // Set while other threads have their time to read.
};

/// Not a `sem_t`: macOS has only named ones.
class Semaphore {
 public:
  void post();
  bool try_wait();
  void wait();

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  unsigned count_ = 0;
};

}  // namespace latchkey::detail::portable
