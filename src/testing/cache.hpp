#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include <latchkey/detail/store/values.hpp>

namespace latchkey::detail::memory {

/// The entries of `single_flight`. The members are those of Values, but answer at once. Not
/// thread-safe.
class Cache {
 public:
  [[nodiscard]] Value get(const std::string& key, Time now) const {
    const auto found = entries_.find(key);
    return found != entries_.end() && now < found->second.expiry ? found->second.value
                                                                 : std::nullopt;
  }

  Lookup look_again(const std::string& key, const BuildMark& since, bool builder, Time now) {
    if (Value value = get(key, now)) return {std::move(value)};
    Entry& entry = entries_[key];
    const bool has_mark = !since.series.empty();
    if (has_mark && entry.spare.mark.builds > since.builds) return {entry.spare.value};
    if (builder) ++entry.builds;
    return {.mark = has_mark && !builder ? since : BuildMark{"only", entry.builds}};
  }

  void set(const std::string& key, std::string value, Time expiry) {
    Entry& entry = entries_[key];
    entry.value = std::move(value);
    entry.expiry = expiry;
  }

  void keep_spare(const std::string& key, Lookup build) { entries_[key].spare = std::move(build); }
  void erase(const std::string& key) { entries_[key].value.reset(); }

 private:
  struct Entry {
    Value value;
    Time expiry{};
    std::int64_t builds = 0;
    Lookup spare;  // The last build that was invalidated.
  };

  std::map<std::string, Entry> entries_;
};

}  // namespace latchkey::detail::memory
