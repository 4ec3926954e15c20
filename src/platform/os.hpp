#pragma once

#include <unistd.h>

#include <functional>
#include <string>
#include <thread>
#include <utility>

namespace latchkey::detail {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_{fd} {}
  Descriptor(Descriptor&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// For a descriptor that a client can't do without. If `fd` is negative, throws with `errno`.
Descriptor descriptor_or_throw(int fd);

void set_option(const Descriptor& socket, int level, int name, int value);

/// Has the system probe an idle TCP connection, and close it if the peer is gone.
void keep_alive(const Descriptor& socket);

/// Starts a thread that takes none of the host's signals. Not joinable if the system refused.
std::thread spawn(const char* name, std::function<void()> body) noexcept;

/// One write, which raises no SIGPIPE. A failure is ignored.
void write_to_stderr(const std::string& text) noexcept;

std::string errno_text(int code);

}  // namespace latchkey::detail
