#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "loop/loop.hpp"

namespace support {

/// A Loop, and one T that lives in it, for testing the parts below a Client. The loop's background
/// thread drives it.
template <class T>
class InLoop {
 public:
  /// Makes `T{loop, args...}`.
  template <class... Args>
  explicit InLoop(Args&&... args) {
    loop_->run([&] { object_.emplace(*loop_, std::forward<Args>(args)...); });
  }
  InLoop(const InLoop&) = delete;
  InLoop& operator=(const InLoop&) = delete;
  ~InLoop() { loop_->stop(); }

  /// Runs `action(object)` in the loop, and gives its result.
  template <class Action>
  auto operator()(const Action& action) {
    using Value = std::invoke_result_t<Action, T&>;
    if constexpr (std::is_void_v<Value>) {
      loop_->run([&] { action(*object_); });
    } else {
      std::optional<Value> value;
      loop_->run([&] { value = action(*object_); });
      return std::move(*value);
    }
  }

 private:
  std::shared_ptr<latchkey::detail::Loop> loop_ =
      std::make_shared<latchkey::detail::Loop>(latchkey::detail::Duration::zero());
  std::optional<T> object_;
};

}  // namespace support
