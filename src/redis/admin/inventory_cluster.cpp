// Inventory: a Cluster's seeds, and then every node in its map.

#include <algorithm>
#include <sstream>

#include "redis/admin/inventory.hpp"

namespace latchkey::detail::redis {

Inventory::Question Inventory::slot_map(const Endpoint& node) {
  return {{"CLUSTER", "SLOTS"}, [node](Reply reply, Description& said) {
            if (const auto fault = fault_in(reply)) said.map_withheld = fault->cause;
            said.map = slot_map_in(reply, node);
          }};
}

// The slot map leaves out a replica that has failed, and a primary that has been replaced. Each
// line is "<id> <host:port@bus port> <flags> ...".
Inventory::Question Inventory::idle_members(const Endpoint& node) {
  return {{"CLUSTER", "NODES"}, [node](Reply reply, Description& said) {
            std::istringstream lines{std::string{reply.text().value_or("")}};
            for (std::string id, address, flags, rest;
                 said.replicas.size() < max_cluster_size && lines >> id >> address >> flags;
                 std::getline(lines, rest)) {
              const auto has = [&](const char* flag) {
                return flags.find(flag) != std::string::npos;
              };
              if (said.map.ids.contains(id) || !(has("slave") || has("fail"))) continue;
              const auto endpoint = redirection_in(address.substr(0, address.find('@')), node);
              if (endpoint) said.replicas.push_back({*endpoint, id});
            }
          }};
}

Inventory::Question Inventory::node_timeout() {
  return {{"CONFIG", "GET", "cluster-node-timeout"}, [](Reply reply, Description& said) {
            if (const auto value = reply[1].text()) {
              said.report.facts["cluster-node-timeout"] = *value;
            }
          }};
}

void Inventory::ask_seeds() {
  listed_.emplace(
      loop_, config_.endpoints, first_deadline_,
      [this](std::size_t, const Address& seed, Done<Description> done) {
        ask(seed, options_, {info(), slot_map(seed.name), idle_members(seed.name)},
            std::move(done));
      },
      [this](const Visits& seeds) { on_seeds(seeds); });
}

void Inventory::on_seeds(const Visits& seeds) {
  std::vector<const Description*> maps;
  for (const Visit& seed : seeds) {
    const Description* said = seed.value();
    if (said != nullptr && !said->map.ranges.empty()) maps.push_back(said);
  }
  const auto* chosen = plurality(maps, [](const Description* one, const Description* other) {
    return may_be_one_cluster(one->map.ids, other->map.ids);
  });
  if (chosen != nullptr) return ask_members(**chosen, seeds);

  using Role = NodeReport::Role;
  for (const Visit& seed : seeds) {
    NodeReport& report = add(seed, Role::seed);
    const Description* said = seed.value();
    if (said == nullptr) continue;
    if (!maps.empty()) {
      report.fault = outage("the URL's addresses belong to different Clusters");
    } else if (said->map_withheld.empty()) {
      report.fault = outage("it knows of no node that serves a slot");
    } else {
      report.withheld = said->map_withheld;
      add(seed, said->server.replica ? Role::replica : Role::shard);
    }
  }
  finish();
}

void Inventory::ask_members(const Description& chosen, const Visits& seeds) {
  const SlotMap& map = chosen.map;
  std::vector<Endpoint> members = map.members;
  for (const Peer& peer : chosen.replicas) members.push_back(peer.address);

  std::vector<std::optional<Slot>> first_slots(members.size());  // None for a replica.
  std::size_t unserved = slot_count;
  for (const SlotMap::Range& range : map.ranges) {
    const auto place = std::find(members.begin(), members.end(), range.primary) - members.begin();
    first_slots[static_cast<std::size_t>(place)] = range.first;
    unserved -= std::size_t{range.last} - range.first + 1;
  }

  const auto ask_member = [this, first_slots](std::size_t host, const Address& member,
                                              Done<Description> done) {
    Questions questions{info(), node_timeout(), slot_map(member.name)};
    if (first_slots[host]) questions.push_back(write_to(*first_slots[host]));
    ask(member, options_, std::move(questions), std::move(done));
  };
  const auto then = [this, first_slots, unserved, seeds, ids = map.ids](const Visits& nodes) {
    using Role = NodeReport::Role;
    const auto add_checked = [&](const Visit& node, Role role) {
      NodeReport& report = add(node, role);
      const Description* said = node.value();
      if (said != nullptr && (said->server.mode == ServerInfo::Mode::standalone ||
                              !may_be_one_cluster(ids, said->map.ids))) {
        report.fault = outage("what answers at this address is not a node of this Cluster");
      }
    };
    for (const Visit& node : nodes) {
      add_checked(node, first_slots[node.host] ? Role::shard : Role::replica);
    }
    for (const Visit& seed : seeds) {
      const auto same = [&](const Visit& node) { return node.address == seed.address; };
      if (std::none_of(nodes.begin(), nodes.end(), same)) add_checked(seed, Role::seed);
    }
    if (unserved > 0) {
      reports_.push_back({.address = config_.address(),
                          .role = Role::shard,
                          .fault = outage("no node serves " + std::to_string(unserved) +
                                          " of the slots; run redis-cli --cluster fix")});
    }
    finish();
  };
  named_.emplace(loop_, members, deadline_, ask_member, then);
}

}  // namespace latchkey::detail::redis
