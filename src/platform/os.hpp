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

/// Starts a thread that takes none of the host's signals. Not joinable if the system refused.
std::thread spawn(const char* name, std::function<void()> body) noexcept;

std::string errno_text(int code);

}  // namespace latchkey::detail
