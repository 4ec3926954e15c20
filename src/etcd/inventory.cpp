#include "etcd/inventory.hpp"

#include <algorithm>

#include "net/plurality.hpp"

namespace latchkey::detail::etcd {
namespace {

std::vector<Endpoint> endpoints_of(const Peer& peer) {
  std::vector<Endpoint> endpoints;
  for (const std::string& text : peer.client_urls) {
    try {
      const Url url = Url::parse(text);
      endpoints.push_back(url.endpoints(url.scheme == "https" ? 443 : 80).front());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): such as a Unix socket's URL.
    }
  }
  return endpoints;
}

}  // namespace

Inventory::Inventory(Loop& loop, const Config& config, Duration timeout, ClusterId cluster,
                     std::string token, Done<NodeReports> done)
    : loop_{loop},
      settings_{tls_source(loop, config.tls), config.server_name},
      deadline_{loop.now() + timeout - timeout / 10},
      token_cluster_{cluster},
      token_{std::move(token)},
      done_{std::move(done)} {
  listed_.emplace(
      loop, config.endpoints, loop.now() + timeout / 2,
      [this](std::size_t, const Address& address, Done<Description> to) {
        ask(address, std::move(to));
      },
      [this](const Visits& listed) { on_listed(listed); });
}

void Inventory::send(Member& member, const Request& request, Member::OnResponse done) {
  const ClusterId cluster = member.identity().cluster;
  member.send(member.best_connection(forever), request,
              {cluster, cluster == token_cluster_ ? token_ : std::string_view{}, deadline_},
              std::move(done));
}

// Its identity first, then its status, and then its list of members, which a learner refuses.
void Inventory::ask(const Address& address, Done<Description> done) {
  Member& member = members_.emplace_back(loop_, settings_, address);
  const auto on_status = [this, &member, done](const Response& status) {
    if (!done_) return;
    Description said{.report = {}, .cluster = member.identity().cluster, .members = {}};
    if (const Failure* failure = std::get_if<Failure>(&status)) {
      if (failure->fault.code != Errc::denied) return done(failure->fault);
      said.report.withheld = "this version of etcd gives its status only to the root role";
    } else {
      said.report.facts = std::get<Reply>(status).facts;
    }
    send(member, requests::members(), [said, done](const Response& list) mutable {
      if (const Reply* reply = std::get_if<Reply>(&list)) {
        said.report.facts.insert(reply->facts.begin(), reply->facts.end());
        said.members = reply->members;
      }
      done(std::move(said));
    });
  };
  member.probe(deadline_, [this, &member, done, on_status](const std::optional<Fault>& fault) {
    if (fault) return done(*fault);
    if (done_) send(member, requests::status(), on_status);
  });
}

void Inventory::on_listed(const Visits& listed) {
  std::vector<ClusterId> votes;
  for (const auto& each : listed) {
    if (each.value() != nullptr) votes.push_back(each.value()->cluster);
  }
  if (const ClusterId* winner = plurality(votes, std::equal_to{})) cluster_ = *winner;
  for (const auto& each : listed) {
    const Description* said = each.value();
    if (said != nullptr && said->cluster == cluster_ && peers_.empty()) peers_ = said->members;
    add(each, nullptr);
  }

  std::vector<Endpoint> hosts;
  std::vector<const Peer*> unlisted;
  for (const Peer& peer : peers_) {
    const std::vector<Endpoint> endpoints = endpoints_of(peer);
    const auto same = [&](const auto& each) {
      if (const Description* said = each.value()) {
        const auto id = said->report.facts.find("member_id");
        if (id != said->report.facts.end()) return id->second == peer.id;
      }
      return std::any_of(endpoints.begin(), endpoints.end(),
                         [&](const Endpoint& host) { return names(host, each.address); });
    };
    if (std::any_of(listed.begin(), listed.end(), same)) continue;
    if (endpoints.empty()) {
      const Endpoint name{"member " + (peer.name.empty() ? peer.id : peer.name)};
      add({0, {name, name}, outage("it announces no address for clients; has it started?")}, &peer);
    } else {
      hosts.push_back(endpoints.front());
      unlisted.push_back(&peer);
    }
  }
  named_.emplace(
      loop_, hosts, deadline_,
      [this](std::size_t, const Address& address, Done<Description> to) {
        ask(address, std::move(to));
      },
      [this, unlisted](const Visits& named) {
        for (const auto& each : named) add(each, unlisted[each.host]);
        finish();
      });
}

void Inventory::add(const Visits::value_type& visit, const Peer* named) {
  const Description* said = visit.value();
  NodeReport& report = reports_.emplace_back(said != nullptr ? said->report : NodeReport{});
  report.address = visit.address.text();
  report.role = NodeReport::Role::member;
  report.listed = named == nullptr;
  if (named != nullptr && named->learner) report.facts["isLearner"] = "true";
  if (said == nullptr) {
    report.fault = std::get<Fault>(visit.result);
  } else if (said->cluster != cluster_) {
    report.fault = outage("it is in the cluster " + to_hex(said->cluster) +
                          ", and most of the URL's addresses are not");
  }
}

void Inventory::finish() {
  const Done<NodeReports> done = std::exchange(done_, nullptr);
  for (Member& member : members_) member.disconnect("the connection is no longer needed");
  done(std::move(reports_));
}

}  // namespace latchkey::detail::etcd
