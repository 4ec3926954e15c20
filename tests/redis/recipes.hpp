#pragma once

#include <stdexcept>

#include <latchkey/run_once.hpp>
#include <latchkey/single_flight.hpp>

#include "common.hpp"

namespace redis_test {

/// Sends every request that `run_once` and `single_flight` have, each with all of its keys.
inline void expect_recipes_work(const Client& client) {
  const auto fail = [] { throw std::logic_error{"job"}; };
  const auto work = [] {};
  EXPECT_THROW(latchkey::run_once(client, "once", 1h, fail, {.give_back_on_throw = true}),
               std::logic_error);
  EXPECT_EQ(latchkey::try_run_once(client, "once", 1h, work), latchkey::RunOnceResult::ran);
  EXPECT_EQ(latchkey::try_run_once(client, "once", 1h, fail), latchkey::RunOnceResult::done);

  const auto fetch = [&](const char* value) {
    return latchkey::single_flight(client, "entry", 1h, [value] { return value; });
  };
  const Lock same_name{client, "entry", kLong};
  EXPECT_EQ(fetch("first"), "first");
  EXPECT_EQ(fetch("second"), "first");
  latchkey::single_flight_invalidate(client, "entry");
  EXPECT_EQ(fetch("third"), "third");
}

}  // namespace redis_test
