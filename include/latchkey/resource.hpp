#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <latchkey/string_view.hpp>

namespace latchkey {
namespace detail {
struct Access;
enum class Sharing : std::uint8_t { exclusive, shared, permit };
}  // namespace detail

/// What a Lock takes. A name is 1 byte to 64 KiB of any bytes; limits are checked on use.
class Resource {
 public:
  /// One holder at a time.
  Resource(std::string name) { names_.push_back(std::move(name)); }
  /// The same, from a view.
  Resource(std::string_view name) : Resource{std::string{name}} {}
  /// The same. A null pointer is an empty name, which is refused on use.
  Resource(const char* name) : Resource{std::string{name != nullptr ? name : ""}} {}

  /// Any number of readers, or one ordinary Lock on `name`. Both wait in one queue.
  static Resource shared(StringView name) {
    Resource resource{name};
    resource.sharing_ = detail::Sharing::shared;
    return resource;
  }

  /// A counting semaphore: the caller enters while fewer than `permits` hold. Callers may give
  /// different counts, so the count can change under load. Nobody passes an earlier waiter, not
  /// even one that is waiting because its count is smaller.
  static Resource permit(StringView name, int permits) {
    Resource resource{name};
    resource.sharing_ = detail::Sharing::permit;
    resource.permits_ = permits;
    return resource;
  }

  /// Every one of up to 1,024 names, or none. Order and duplicates don't matter.
  static Resource all(std::vector<std::string> names) {
    Resource resource;
    resource.names_ = std::move(names);
    return resource;
  }

 private:
  friend struct detail::Access;
  Resource() = default;

  std::vector<std::string> names_;
  detail::Sharing sharing_ = detail::Sharing::exclusive;
  int permits_ = 0;
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
