#pragma once

#include <coroutine>
#include <type_traits>

namespace latchkey::detail {

/// What a coroutine returns. Calling such a function doesn't run it to its end.
template <class Result>
concept coroutine_result = requires {
  typename std::coroutine_traits<std::remove_cvref_t<Result>>::promise_type;
};

}  // namespace latchkey::detail
