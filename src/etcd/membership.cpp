#include "etcd/membership.hpp"

#include <algorithm>
#include <map>

namespace latchkey::detail::etcd {

using IdentityState = Member::Identity::State;

Vote count_votes(const std::vector<Member::Identity>& identities, ClusterId known) {
  std::map<ClusterId, std::size_t> votes;
  std::size_t unknown = 0;
  std::size_t known_but_failing = 0;
  for (const Member::Identity& identity : identities) {
    if (identity.state == IdentityState::answering) ++votes[identity.cluster];
    if (identity.state == IdentityState::unknown) ++unknown;
    if (identity.state == IdentityState::failing && known != 0 && identity.cluster == known) {
      ++known_but_failing;
    }
  }
  // Probes can fail while connections work, so the known cluster stays if none has answered.
  if (votes.empty() && known_but_failing > 0) return {known, Vote::Result::agreed};

  ClusterId winner = 0;
  std::size_t most = 0;
  std::size_t second = 0;
  for (const auto& [cluster, count] : votes) {
    second = std::max(second, std::min(most, count));
    if (count <= most) continue;
    winner = cluster;
    most = count;
  }
  const bool may_adopt = winner == known || 2 * most > identities.size() ||
                         (!votes.contains(known) && most > known_but_failing);
  if (most > second + unknown && may_adopt) return {winner, Vote::Result::agreed};
  return {known, unknown > 0 ? Vote::Result::pending : Vote::Result::disputed};
}

Membership::Membership(Loop& loop, Owner& owner, const Listener& listener, const Config& config,
                       Duration timeout)
    : loop_{loop},
      owner_{owner},
      listener_{listener},
      timeout_{timeout},
      settings_{tls_source(loop, config.tls), config.server_name} {
  const auto numeric = resolve(config.endpoints.front(), false);
  const auto* addresses = std::get_if<std::vector<Address>>(&numeric);
  if (config.endpoints.size() == 1 && addresses != nullptr) {
    settings_.identify_connections = false;
    members_.push_back(std::make_shared<Member>(loop, settings_, addresses->front()));
  } else {
    survey_.emplace(loop, static_cast<Survey::Owner&>(*this), config.endpoints, lookup_interval,
                    timeout);
  }
}

bool Membership::belongs(const Member& member) const {
  return single_address() || (id_ != 0 && member.identity().cluster == id_);
}

bool Membership::ready(bool needs_agreement) {
  if (single_address()) return true;
  const bool has_member = std::any_of(members_.begin(), members_.end(),
                                      [this](const auto& member) { return belongs(*member); });
  if (has_member && !needs_agreement) return true;
  return survey_->up_to_date() && has_member && agreed_;
}

std::vector<Member*> Membership::members() const {
  std::vector<Member*> list;
  for (const auto& member : members_) {
    if (belongs(*member)) list.push_back(member.get());
  }
  const auto first = std::find(list.begin(), list.end(), in_use_);
  if (first == list.end() || list.size() == 1) return list;
  std::rotate(list.begin(), first, list.end());
  std::stable_partition(list.begin() + 1, list.end(), std::mem_fn(&Member::healthy));
  return list;
}

void Membership::avoid(const Member& member) {
  const std::vector<Member*> list = members();
  if (list.size() > 1 && list.front() == &member) in_use_ = list[1];
}

void Membership::survey_again() {
  if (survey_) survey_->invalidate();
}

bool Membership::accept(Member& member, ClusterId replied) {
  if (replied == 0 || replied == id_) return true;
  if (single_address()) {
    change_to(replied);
    return true;
  }
  // The connection was identified, so a proxy sends its requests to different clusters.
  member.disconnect(foreign_cluster(member.address().text()).fault.cause);
  survey_again();
  return false;
}

void Membership::change_to(ClusterId id) {
  const ClusterId old = std::exchange(id_, id);
  if (old == 0 || old == id) return;
  for (const auto& member : members_) {
    if (single_address() || member->identity().cluster == old) {
      member->disconnect("the URL now leads to another etcd cluster");
    }
  }
  owner_.on_cluster_changed();
}

void Membership::on_new_addresses() {
  std::vector<std::shared_ptr<Member>> old = std::exchange(members_, {});
  for (const Survey::Entry& entry : survey_->entries()) {
    const auto same = std::find_if(old.begin(), old.end(), [&](const auto& member) {
      return member && member->address() == entry.address;
    });
    members_.push_back(same != old.end()
                           ? std::move(*same)
                           : std::make_shared<Member>(loop_, settings_, entry.address));
  }
  for (const auto& member : old) {
    if (!member) continue;
    if (in_use_ == member.get()) in_use_ = nullptr;
    member->disconnect("the host name no longer leads to " + member->address().numeric.text());
    loop_.defer([member] {});  // It must outlive the failures that it has just queued.
  }
}

void Membership::ask(std::size_t index, Survey::Answered done) {
  // With several addresses, a silent one leaves the caller half of its time for the others.
  members_[index]->probe(loop_.now() + timeout_ / (members_.size() > 1 ? 2 : 1), std::move(done));
}

bool Membership::enough_answers() const {
  std::map<ClusterId, std::size_t> votes;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    if (!survey_->entries()[index].answered()) continue;
    if (2 * ++votes[members_[index]->identity().cluster] > members_.size()) return true;
  }
  return false;
}

void Membership::decide(const std::optional<Fault>& failure) {
  std::vector<Member::Identity> identities;
  identities.reserve(members_.size());
  for (const auto& member : members_) identities.push_back(member->identity());
  const Vote vote = count_votes(identities, id_);
  agreed_ = vote.result == Vote::Result::agreed;
  change_to(vote.cluster);

  const std::vector<Member*> list = members();
  const auto healthy = std::find_if(list.begin(), list.end(), std::mem_fn(&Member::healthy));
  if (healthy != list.end()) in_use_ = *healthy;

  // With neither an answer nor a failure, the survey has probes under way and will call again.
  const bool any_answer = std::any_of(identities.begin(), identities.end(), [](const auto& each) {
    return each.state == IdentityState::answering;
  });
  if (vote.result != Vote::Result::disputed || (!any_answer && !failure)) {
    return owner_.on_survey(std::nullopt);
  }
  survey_again();
  owner_.on_survey(failure ? *failure : dispute());
}

Fault Membership::dispute() const {
  std::string cause = "the URL's addresses don't agree on one etcd cluster";
  const char* separator = ": ";
  for (const auto& member : members_) {
    const Member::Identity& identity = member->identity();
    cause.append(std::exchange(separator, ", ")).append(member->address().text());
    if (identity.state == IdentityState::answering) {
      cause.append(" is in cluster ").append(to_hex(identity.cluster));
    } else {
      cause.append(" does not answer");
    }
  }
  return outage(cause.append("; list only the members of one cluster"));
}

}  // namespace latchkey::detail::etcd
