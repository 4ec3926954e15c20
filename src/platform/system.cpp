#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

#include <latchkey/detail/base/system.hpp>
#include <latchkey/detail/base/thread.hpp>
#include <latchkey/error.hpp>

#include "base/encoding.hpp"
#include "platform/os.hpp"
#include "platform/platform.hpp"

namespace latchkey::detail {

std::string random_uuid() {
  // Not buffered: a fork or a resumed snapshot would hand out the buffer twice.
  std::array<unsigned char, 16> bytes{};
  if (!platform::fill_random(bytes)) {
    throw Error{Errc::unavailable, "no entropy for a token: " + errno_text(errno)};
  }
  bytes[6] = static_cast<unsigned char>((bytes[6] & 0x0FU) | 0x40U);
  bytes[8] = static_cast<unsigned char>((bytes[8] & 0x3FU) | 0x80U);

  std::string text(token_size, '-');
  std::size_t at = 0;
  for (const unsigned char byte : bytes) {
    if (at == 8 || at == 13 || at == 18 || at == 23) ++at;
    for (const char digit : hex_digits(byte)) text[at++] = digit;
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
#ifdef __APPLE__
      pthread_setname_np(name);
#else
      pthread_setname_np(pthread_self(), name);
#endif
      body();
    }};
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The caller sees that it is not joinable.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

// On a thread of its own, whose signals are blocked and end with it.
void write_to_stderr(const std::string& text) noexcept {
  const DeferCancellation deferred;
  std::thread writer = spawn("latchkey-log", [&text] {
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, text.data(), text.size());
  });
  if (writer.joinable()) writer.join();
}

Descriptor descriptor_or_throw(int fd) {
  if (fd < 0) throw Error{Errc::unavailable, "cannot create a client: " + errno_text(errno)};
  return Descriptor{fd};
}

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

void keep_alive(const Descriptor& socket) {
#ifdef __APPLE__
  constexpr int idle_seconds = TCP_KEEPALIVE;
#else
  constexpr int idle_seconds = TCP_KEEPIDLE;
#endif
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, idle_seconds, 15);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
}

std::string errno_text(int code) {
  return std::generic_category().message(code);
}

}  // namespace latchkey::detail
