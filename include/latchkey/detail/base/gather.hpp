#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <latchkey/detail/base/fault.hpp>

// Scatter-gather: the one way to wait for several requests.
namespace latchkey::detail {

template <class T>
using Results = std::vector<Result<T>>;

/// Calls `send(index, Done<T>)` for each of `count` requests. Once all have ended, `then` gets
/// their Results in the same order. With no requests that is at once.
template <class T, class Send, class Then>
void gather(std::size_t count, const Send& send, Then then) {
  if (count == 0) return then(Results<T>{});
  struct State {
    Then then;
    std::size_t open;
    Results<T> results;
  };
  const auto state = std::make_shared<State>(State{std::move(then), count, Results<T>(count)});
  for (std::size_t index = 0; index < count; ++index) {
    send(index, Done<T>{[state, index](Result<T> result) {
           state->results[index] = std::move(result);
           if (--state->open == 0) state->then(std::move(state->results));
         }});
  }
}

/// Every value, or else the first fault.
template <class T>
Result<std::vector<T>> all_values(Results<T> results) {
  std::vector<T> values;
  values.reserve(results.size());
  for (Result<T>& result : results) {
    if (Fault* fault = std::get_if<Fault>(&result)) return std::move(*fault);
    values.push_back(std::get<T>(std::move(result)));
  }
  return values;
}

/// False if any is false; otherwise the first fault; otherwise true.
inline Result<bool> all_true(const Results<bool>& results) {
  const Fault* first = nullptr;
  for (const Result<bool>& result : results) {
    const Fault* fault = std::get_if<Fault>(&result);
    if (fault == nullptr && !std::get<bool>(result)) return false;
    if (first == nullptr) first = fault;
  }
  return first != nullptr ? Result<bool>{*first} : true;
}

}  // namespace latchkey::detail
