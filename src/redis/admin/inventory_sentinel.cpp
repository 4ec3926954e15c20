// Inventory: the sentinels, and then the primary and the replicas that they name.

#include <algorithm>

#include "redis/admin/inventory.hpp"

namespace latchkey::detail::redis {
namespace {

/// A flat list of names and values.
Facts fields_in(Reply pairs) {
  Facts fields;
  for (std::size_t index = 0; index < pairs.size(); index += 2) {
    fields.emplace(pairs[index].text().value_or(""), pairs[index + 1].text().value_or(""));
  }
  return fields;
}

/// Sentinels ping each other every second, but flag one as down only after half a minute.
constexpr std::int64_t silent_peer_millis = 5000;

}  // namespace

std::vector<Inventory::Peer> Inventory::peers_in(Reply reply, const Endpoint& announcer) {
  std::vector<Peer> peers;
  for (std::size_t index = 0; index < std::min(reply.size(), max_cluster_size); ++index) {
    Facts fields = fields_in(reply[index]);
    const auto address = announced(fields["ip"], parse_number(fields["port"]), announcer);
    const std::string& flags = fields["flags"];
    const bool down = flags.find("s_down") != std::string::npos ||
                      flags.find("disconnected") != std::string::npos ||
                      parse_number(fields["last-ping-sent"]) > silent_peer_millis;
    if (address) peers.push_back({*address, fields["runid"], down});
  }
  return peers;
}

Inventory::Questions Inventory::questions_for_sentinel(const Endpoint& sentinel) const {
  const std::string& service = config_.service;
  const auto read_settings = [](Reply reply, Description& said) {
    if (const auto fault = fault_in(reply)) said.report.withheld = fault->cause;
    said.report.facts = fields_in(reply);
  };
  const auto read_primary = [sentinel, &service](Reply reply, Description& said) {
    const auto primary = announced(reply[0].text().value_or(""),
                                   parse_number(reply[1].text().value_or("")), sentinel);
    if (primary) {
      said.vote = {*primary, parse_number(said.report.facts["config-epoch"])};
    } else if (reply.is_nil()) {
      said.report.fault = Fault{Errc::refused, "it knows no service " + quote(service)};
    } else {
      said.report.fault = fault_in(reply).value_or(unexpected_reply());
    }
  };
  const auto read_peers = [sentinel](std::vector<Peer> Description::*list) {
    return [sentinel, list](Reply reply, Description& said) {
      if (const auto fault = fault_in(reply)) said.report.withheld = fault->cause;
      said.*list = peers_in(reply, sentinel);
    };
  };
  const auto read_id = [](Reply reply, Description& said) { said.id = reply.text().value_or(""); };
  return {{{"SENTINEL", "master", service}, read_settings},
          {{"SENTINEL", "get-master-addr-by-name", service}, read_primary},
          {{"SENTINEL", "replicas", service}, read_peers(&Description::replicas)},
          {{"SENTINEL", "sentinels", service}, read_peers(&Description::sentinels)},
          {{"SENTINEL", "myid"}, read_id}};
}

void Inventory::ask_sentinels() {
  listed_.emplace(
      loop_, config_.endpoints, first_deadline_,
      [this](std::size_t, const Address& sentinel, Done<Description> done) {
        ask(sentinel, sentinel_options_, questions_for_sentinel(sentinel.name), std::move(done));
      },
      [this](const Visits& sentinels) { on_sentinels(sentinels); });
}

bool Inventory::is_isolated(const Description& sentinel, const Visits& listed) {
  const auto answers_us = [&listed](const Peer& peer) {
    return std::any_of(listed.begin(), listed.end(), [&](const Visit& each) {
      return each.value() != nullptr && each.value()->id == peer.id;
    });
  };
  const std::vector<Peer>& peers = sentinel.sentinels;
  return std::all_of(peers.begin(), peers.end(), std::mem_fn(&Peer::down)) &&
         std::any_of(peers.begin(), peers.end(), answers_us);
}

void Inventory::on_sentinels(const Visits& sentinels) {
  using Role = NodeReport::Role;
  Visits distinct;
  std::vector<SentinelVote> votes;
  for (const Visit& each : sentinels) {
    const Description* said = each.value();
    const auto same = [&](const Visit& earlier) {
      const Description* other = earlier.value();
      return earlier.address == each.address ||
             (said != nullptr && other != nullptr && !said->id.empty() && said->id == other->id);
    };
    if (std::any_of(distinct.begin(), distinct.end(), same)) continue;
    distinct.push_back(each);
    if (said != nullptr && said->vote) votes.push_back(*said->vote);
  }

  const auto elected = elect_primary(votes);
  const Description* witness = nullptr;
  for (const Visit& each : distinct) {
    NodeReport& report = add(each, Role::sentinel);
    const Description* said = each.value();
    if (said == nullptr || !said->vote) continue;
    if (!elected || said->vote->primary != elected->primary) {
      report.fault = outage("it names " + said->vote->primary.text() +
                            " as the primary, and other sentinels don't");
      continue;
    }
    const bool isolated = is_isolated(*said, distinct);
    if (isolated) report.fault = outage("it reaches no other sentinel, although this client does");
    if (witness == nullptr || !isolated) witness = said;
  }
  if (witness == nullptr) return finish();
  add_unlisted(*witness, distinct);

  std::vector<Endpoint> servers{elected->primary};
  for (const Peer& replica : witness->replicas) servers.push_back(replica.address);
  const auto ask_server = [this](std::size_t host, const Address& server, Done<Description> done) {
    ask(server, options_, host == 0 ? Questions{info(), write_to(0)} : Questions{info()},
        std::move(done));
  };
  named_.emplace(loop_, servers, deadline_, ask_server, [this](const Visits& nodes) {
    for (const Visit& node : nodes) add(node, node.host == 0 ? Role::primary : Role::replica);
    finish();
  });
}

// A client never talks to these, and need not be able to. So another sentinel speaks for them.
void Inventory::add_unlisted(const Description& witness, const Visits& listed) {
  for (const Peer& peer : witness.sentinels) {
    const auto same = [&](const Visit& each) {
      return names(peer.address, each.address) ||
             (each.value() != nullptr && each.value()->id == peer.id);
    };
    if (std::any_of(listed.begin(), listed.end(), same)) continue;
    reports_.push_back(
        {.address = peer.address.text(),
         .role = NodeReport::Role::sentinel,
         .fault = peer.down ? std::optional{outage("another sentinel gets no answer from it")}
                            : std::nullopt,
         .listed = false});
  }
}

}  // namespace latchkey::detail::redis
