#include "redis/wire/server_status.hpp"

#include <functional>

#include <latchkey/detail/base/limits.hpp>

namespace latchkey::detail::redis {
namespace {

/// A rise in `evicted_keys` over a longer time than this says nothing about now.
constexpr Millis eviction_memory{10'000};

std::int64_t number_of(const Facts& info, std::string_view name) {
  return parse_number(fact(info, name)).value_or(0);
}

}  // namespace

void ServerStatus::read(const Facts& info, Time now) {
  // A promotion keeps the run ID, and moves the old primary's replication ID to the second one.
  const std::string_view run_id = fact(info, "run_id");
  incarnation_name.assign(run_id).append(":").append(fact(info, "master_replid2"));
  incarnation = run_id.empty() ? 0 : std::hash<std::string>{}(incarnation_name) | 1U;
  withheld = run_id.empty() ? "its INFO has no run_id" : "";

  const bool promoted = fact(info, "master_replid2").find_first_not_of('0') != std::string::npos;
  started_empty = !promoted && fact(info, "rdb_last_load_keys_loaded") == "0" &&
                  fact(info, "aof_enabled") == "0";

  // "slave0:ip=10.0.0.2,port=6379,state=online,offset=42,lag=0"
  online_replicas = responsive_replicas = 0;
  for (int index = 0; info.contains("slave" + std::to_string(index)); ++index) {
    const std::string_view replica = fact(info, "slave" + std::to_string(index));
    if (replica.find("state=online") == std::string_view::npos) continue;
    ++online_replicas;
    const std::size_t lag = replica.find(",lag=");
    const std::string_view rest = lag != std::string_view::npos ? replica.substr(lag + 5) : "";
    if (parse_number(rest.substr(0, rest.find(','))).value_or(0) <= 2) ++responsive_replicas;
  }

  const std::int64_t limit = number_of(info, "maxmemory");
  const std::string_view policy = fact(info, "maxmemory_policy");
  eviction_policy = limit > 0 && policy != "noeviction" ? policy : "";
  const std::int64_t used =
      number_of(info, "used_memory") - number_of(info, "mem_not_counted_for_evict");
  const std::int64_t evicted_before = std::exchange(evicted_keys, number_of(info, "evicted_keys"));
  const bool just_evicted = evicted_keys > evicted_before && read_at > now - eviction_memory;
  evicting = !eviction_policy.empty() && (used >= limit - limit / 10 || just_evicted);
  read_at = now;
}

std::optional<GraceRecord> GraceRecord::in(Reply reply) {
  const auto name = reply[0].text();
  const auto passed = reply[1].integer();
  if (!name || !passed || *passed < 0) return std::nullopt;
  return GraceRecord{std::string{*name}, std::min(Millis{*passed}, max_ttl)};
}

}  // namespace latchkey::detail::redis
