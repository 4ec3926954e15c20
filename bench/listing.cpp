// `list` among a million other keys, beside a bare SCAN that fetches their names.

#include <latchkey/list.hpp>

#include "harness.hpp"
#include "raw.hpp"

namespace bench {
namespace {

void listing(benchmark::State& state) {
  const support::RedisServer server;
  Raw raw{server.url()};
  raw.call({"EVAL", "for n = 1, 1000000 do redis.call('SET', 'data:' .. n, 'value') end", "0"});
  const latchkey::Client client{server.url()};
  const latchkey::Lock held{client, "locks:job"};

  const auto scan = [&] {
    std::string cursor = "0";
    do {
      cursor = raw.call({"SCAN", cursor, "COUNT", "1000"})->element[0]->str;
    } while (cursor != "0");
  };
  const auto list = [&](const char* pattern) {
    return [&client, pattern] { require(latchkey::list(client, pattern).size() == 1, "one lock"); };
  };
  compare(state, {{"scan", scan}, {"list", list("*")}, {"list_prefix", list("locks:*")}}, 8s, 1);
}

const auto* const listing_case = add_case("listing", listing);

}  // namespace
}  // namespace bench
