#pragma once

#include <utility>

#include <latchkey/detail/base/fault.hpp>

namespace latchkey::detail {

/// For one step of several: passes a fault on to `done`, and otherwise calls `then(value, done)`.
template <class Value, class T, class Then>
Done<Value> unless_failed(Done<T> done, Then then) {
  return [done = std::move(done), then = std::move(then)](Result<Value>&& result) {
    if (Fault* fault = std::get_if<Fault>(&result)) return done(std::move(*fault));
    then(std::get<Value>(result), done);
  };
}

}  // namespace latchkey::detail
