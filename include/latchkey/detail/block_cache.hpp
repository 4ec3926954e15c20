#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <vector>

namespace latchkey::detail {

/// Keeps freed blocks for reuse, so that a request's short-lived objects cost no allocation. Unlike
/// the standard pool resources, it gives memory back after a burst. Not thread-safe.
class BlockCache {
 public:
  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache() {
    for (const auto& blocks : free_) {
      for (void* block : blocks) ::operator delete(block);
    }
  }

  void* allocate(std::size_t size) {
    const std::size_t steps = size / step;
    if (steps >= free_.size() || free_[steps].empty()) return ::operator new((steps + 1) * step);
    void* block = free_[steps].back();
    free_[steps].pop_back();
    return block;
  }

  void deallocate(void* block, std::size_t size) {
    const std::size_t steps = size / step;
    if (steps >= free_.size() || free_[steps].size() >= most_kept) return ::operator delete(block);
    free_[steps].push_back(block);
  }

 private:
  static constexpr std::size_t step = 64;
  /// Of each size. The ASan build keeps none, so that it sees every use after free.
#ifdef LATCHKEY_NO_BLOCK_CACHE
  static constexpr std::size_t most_kept = 0;
#else
  static constexpr std::size_t most_kept = 512;
#endif

  std::array<std::vector<void*>, 16> free_;
};

/// A standard allocator over a BlockCache.
template <class T>
struct CacheAllocator {
  using value_type = T;

  explicit CacheAllocator(BlockCache& blocks) : cache{&blocks} {}
  template <class Other>
  CacheAllocator(const CacheAllocator<Other>& other) : cache{other.cache} {}

  T* allocate(std::size_t count) { return static_cast<T*>(cache->allocate(count * item_size)); }
  void deallocate(T* items, std::size_t count) {
    cache->deallocate(static_cast<void*>(items), count * item_size);
  }
  bool operator==(const CacheAllocator&) const = default;

  static constexpr std::size_t item_size = sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  BlockCache* cache;
};

}  // namespace latchkey::detail
