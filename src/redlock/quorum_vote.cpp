#include "redlock/quorum_vote.hpp"

#include <utility>

namespace latchkey::detail::redlock {

QuorumVote::QuorumVote(Scheduler& scheduler, std::size_t nodes, Rules rules, Conclude conclude)
    : scheduler_{scheduler}, rules_{rules}, conclude_{std::move(conclude)}, votes_(nodes) {}

void QuorumVote::cast(std::size_t index, Result<bool> vote) {
  if (!conclude_) return;
  const bool* said = std::get_if<bool>(&vote);
  ++(said == nullptr ? faults_ : *said ? yes_ : no_);
  votes_[index] = std::move(vote);

  const std::size_t answered = yes_ + no_;
  const bool agreed = !rules_.wait_for_all && (accepted() || rejected());
  if (agreed || no_quorum() || answered + faults_ == votes_.size()) return close();
  if (answered >= majority_of(votes_.size()) && rules_.grace < forever && timer_.at() == never) {
    timer_.set(scheduler_.now() + rules_.grace);
  }
}

void QuorumVote::close() {
  timer_.cancel();
  if (std::exchange(closed_, true)) return;
  scheduler_.defer([self = shared_from_this()] {
    self->timer_.cancel();
    std::exchange(self->conclude_, nullptr)(*self);
  });
}

const bool* QuorumVote::answer(std::size_t index) const {
  const auto& vote = votes_[index];
  return vote ? std::get_if<bool>(&*vote) : nullptr;
}

const Fault* QuorumVote::fault(std::size_t index) const {
  const auto& vote = votes_[index];
  return vote ? std::get_if<Fault>(&*vote) : nullptr;
}

Fault QuorumVote::failure() const {
  Fault all = outage("no majority of the " + std::to_string(votes_.size()) + " nodes");
  std::optional<Errc> shared_code;
  std::optional<Errc> lasting_code;
  std::size_t lasting = 0;
  for (std::size_t index = 0; index < votes_.size(); ++index) {
    const Fault* each = fault(index);
    if (each == nullptr) continue;
    all.cause += " (" + each->cause + ')';
    if (all.reason == Reason::other) all.reason = each->reason;
    all.may_have_run = all.may_have_run || each->may_have_run;
    if (all.grace_end == Time{} || (each->grace_end != Time{} && each->grace_end < all.grace_end)) {
      all.grace_end = each->grace_end;
    }
    shared_code = shared_code.value_or(each->code) == each->code ? each->code : Errc::unavailable;
    if (each->transient) continue;
    ++lasting;
    lasting_code = each->code;
    all.reason = each->reason;
  }
  all.transient = lasting <= spare();
  // While a retry could still reach a majority, a minority's lasting faults don't decide the code.
  const bool mixed = all.transient && lasting > 0;
  all.code = mixed ? Errc::unavailable : lasting_code.value_or(shared_code.value_or(all.code));
  return all;
}

}  // namespace latchkey::detail::redlock
