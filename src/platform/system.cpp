#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <system_error>

#include <latchkey/detail/system.hpp>
#include <latchkey/error.hpp>

#include "platform/os.hpp"
#include "platform/wake.hpp"

namespace latchkey::detail {
namespace {

timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {seconds.count(), (duration - seconds).count()};
}

Descriptor descriptor_or_throw(int fd) {
  if (fd < 0) throw Error{Errc::unavailable, "cannot create a client: " + errno_text(errno)};
  return Descriptor{fd};
}

void read_counter(const Descriptor& counter) {
  eventfd_t count = 0;
  eventfd_read(counter.get(), &count);
}

}  // namespace

Time Clock::now() noexcept {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return Time{std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec}};
}

std::string random_uuid() {
  // Not buffered: a fork or a resumed snapshot would hand out the buffer twice.
  std::array<unsigned char, 16> bytes{};
  while (getrandom(bytes.data(), bytes.size(), 0) < 0) {
    if (errno != EINTR)
      throw Error{Errc::unavailable, "no entropy for a token: " + errno_text(errno)};
  }
  bytes[6] = static_cast<unsigned char>((bytes[6] & 0x0FU) | 0x40U);
  bytes[8] = static_cast<unsigned char>((bytes[8] & 0x3FU) | 0x80U);

  constexpr std::string_view hex = "0123456789abcdef";
  std::string text(token_size, '-');
  std::size_t at = 0;
  for (const unsigned byte : bytes) {
    if (at == 8 || at == 13 || at == 18 || at == 23) ++at;
    text[at++] = hex[byte >> 4U];
    text[at++] = hex[byte & 0x0FU];
  }
  return text;
}

unsigned fork_generation() noexcept {
  static std::atomic<unsigned> generation{0};
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

// Before main: a child forked while another thread initialises a static waits for it for ever.
[[maybe_unused]] const unsigned first_generation = fork_generation();

std::thread spawn(const char* name, std::function<void()> body) noexcept {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread;
  try {
    thread = std::thread{[name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    }};
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The caller sees that it is not joinable.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

bool poll_for(std::vector<pollfd>& fds, Duration limit) {
  const timespec timeout = to_timespec(std::max(limit, Duration::zero()));
  return ppoll(fds.data(), fds.size(), &timeout, nullptr) > 0;
}

WakeEvent::WakeEvent() : fd_{descriptor_or_throw(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))} {}

void WakeEvent::raise() {
  if (!std::exchange(raised_, true)) eventfd_write(fd(), 1);
}

void WakeEvent::reset() {
  if (std::exchange(raised_, false)) read_counter(fd_);
}

Alarm::Alarm()
    : fd_{descriptor_or_throw(timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK))} {}

void Alarm::set_by(Time time) {
  if (time >= at_) return;
  at_ = time;
  const itimerspec setting{{}, to_timespec(std::max(time.time_since_epoch(), Duration{1}))};
  timerfd_settime(fd(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Alarm::reset() {
  read_counter(fd_);
  at_ = never;
}

std::string errno_text(int code) {
  return std::generic_category().message(code);
}

}  // namespace latchkey::detail
