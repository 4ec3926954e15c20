#pragma once

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstdint>

#include "platform/os.hpp"

// Habits of libcurl that a guest in someone else's process can't have.
namespace latchkey::detail::etcd {

/// `curl_global_init`, which would let OpenSSL tear itself down in an exit handler, while releases
/// and renewals may still need it. Looked up by name, since libcurl may use another TLS library.
inline CURLcode init_curl() {
  constexpr std::uint64_t no_atexit = 0x00080000;  // OPENSSL_INIT_NO_ATEXIT
  if (void* init = dlsym(RTLD_DEFAULT, "OPENSSL_init_crypto")) {
    reinterpret_cast<int (*)(std::uint64_t, const void*)>(init)(no_atexit, nullptr);
  }
  return curl_global_init(CURL_GLOBAL_DEFAULT);
}

/// Swallows a SIGPIPE that this thread raises meanwhile. Before 7.87, libcurl lets the TLS library
/// write to the socket by itself, without MSG_NOSIGNAL.
class NoSigpipe {
 public:
  explicit NoSigpipe(bool needed) : needed_{needed} {
    if (!needed_) return;
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
    sigset_t pending;
    was_pending_ = sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1;
  }
  NoSigpipe(const NoSigpipe&) = delete;
  NoSigpipe& operator=(const NoSigpipe&) = delete;
  ~NoSigpipe() {
    if (!needed_) return;
    const timespec at_once{};
    if (!was_pending_) sigtimedwait(&pipe_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  bool needed_;
  bool was_pending_ = false;
  sigset_t pipe_{};
  sigset_t before_{};
};

/// `curl_multi_init`, which in libcurl 7 opens a socket pair that survives `exec` and has no
/// accessor. The pair takes the two lowest free descriptors, unless another thread gets in between;
/// a wake-up that arrives there shows that none did.
inline CURLM* new_multi() {
  const auto lowest_free = [] {
    const Descriptor first{eventfd(0, EFD_CLOEXEC)};
    const Descriptor second{eventfd(0, EFD_CLOEXEC)};
    return std::array{first.get(), second.get()};
  };
  const auto is_local_socket = [](int fd) {
    int domain = 0;
    socklen_t size = sizeof domain;
    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_UNIX;
  };

  const std::array pair = lowest_free();
  CURLM* multi = curl_multi_init();
  if (multi == nullptr || !is_local_socket(pair[0]) || !is_local_socket(pair[1])) return multi;
  pollfd reader{pair[0], POLLIN, 0};
  if (poll(&reader, 1, 0) == 0 && curl_multi_wakeup(multi) == CURLM_OK && poll(&reader, 1, 0) > 0) {
    for (const int fd : pair) fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  return multi;
}

}  // namespace latchkey::detail::etcd
