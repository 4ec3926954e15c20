#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace latchkey::detail {

/// Where an item is in its Heap.
struct HeapIndex {
  static constexpr std::uint32_t none = UINT32_MAX;
  std::uint32_t value = none;
};

/// A binary min-heap of pointers. Unlike the standard one, it can move or remove any item, because
/// each keeps its own position in a member `heap_index_`. An item is in at most one heap of a type.
template <class Key, class Item>
class Heap {
 public:
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] Key first_key() const { return entries_.front().key; }
  [[nodiscard]] Item& first() const { return *entries_.front().item; }

  [[nodiscard]] static bool contains(const Item& item) {
    return item.heap_index_.value != HeapIndex::none;
  }
  [[nodiscard]] Key key_of(const Item& item) const { return entries_[item.heap_index_.value].key; }

  /// Adds the item, or changes its key.
  void set(Item& item, Key key) {
    if (contains(item)) return sift(item.heap_index_.value, {key, &item});
    entries_.emplace_back();
    sift(entries_.size() - 1, {key, &item});
  }

  void remove(Item& item) {
    if (!contains(item)) return;
    const std::size_t hole = std::exchange(item.heap_index_.value, HeapIndex::none);
    const Entry last = entries_.back();
    entries_.pop_back();
    if (last.item != &item) sift(hole, last);
  }

 private:
  struct Entry {
    Key key;
    Item* item;
  };

  void place(std::size_t index, Entry entry) {
    entries_[index] = entry;
    entry.item->heap_index_.value = static_cast<std::uint32_t>(index);
  }

  void sift(std::size_t index, Entry entry) {
    while (index > 0 && entry.key < entries_[(index - 1) / 2].key) {
      place(index, entries_[(index - 1) / 2]);
      index = (index - 1) / 2;
    }
    for (std::size_t child = 2 * index + 1; child < entries_.size(); child = 2 * index + 1) {
      if (child + 1 < entries_.size() && entries_[child + 1].key < entries_[child].key) ++child;
      if (entries_[child].key >= entry.key) break;
      place(index, entries_[child]);
      index = child;
    }
    place(index, entry);
  }

  std::vector<Entry> entries_;
};

}  // namespace latchkey::detail
