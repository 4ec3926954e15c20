#pragma once

#include <sys/mman.h>

#include <new>
#include <type_traits>

#include "support/socket.hpp"

namespace support {

/// A value-initialised T in memory that children forked later share with this process. T is
/// typically a struct of std::atomic.
template <class T>
class Shared {
  static_assert(std::is_trivially_destructible_v<T>, "heap memory would not be shared");

 public:
  Shared() {
    void* memory =
        ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw_errno("map shared memory");
    value_ = new (memory) T{};
  }
  ~Shared() { ::munmap(value_, sizeof(T)); }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  T* value_ = nullptr;
};

}  // namespace support
