// `list` among a million other keys, beside a bare SCAN that fetches their names. No SCAN tells
// a lock from another string, so a second baseline also asks for each key's TTL, in a pipeline.

#include <span>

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

  const auto scan = [&](bool with_ttls) {
    return [&raw, with_ttls] {
      std::string cursor = "0";
      do {
        const Raw::Reply step = raw.call({"SCAN", cursor, "COUNT", "1000"});
        cursor = step->element[0]->str;
        const std::span keys{step->element[1]->element, with_ttls ? step->element[1]->elements : 0};
        for (const redisReply* key : keys) raw.send({"PTTL", {key->str, key->len}});
        for (std::size_t count = keys.size(); count > 0; --count) raw.receive();
      } while (cursor != "0");
    };
  };
  const auto list = [&](const char* pattern) {
    return [&client, pattern] { require(latchkey::list(client, pattern).size() == 1, "one lock"); };
  };
  compare(state,
          {{"scan", scan(false)},
           {"scan_and_pttl", scan(true)},
           {"list", list("*")},
           {"list_prefix", list("locks:*")}},
          12s, 1);
}

const auto* const listing_case = add_case("listing", listing);

}  // namespace
}  // namespace bench
