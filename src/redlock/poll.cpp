#include "redlock/poll.hpp"

#include <utility>

namespace latchkey::detail::redlock {

Poll::Poll(Scheduler& scheduler, std::size_t nodes, Rules rules, Conclude conclude)
    : scheduler_{scheduler}, rules_{rules}, conclude_{std::move(conclude)}, votes_(nodes) {}

void Poll::cast(std::size_t node, Result<bool> vote) {
  if (!conclude_) return;
  const bool* said = std::get_if<bool>(&vote);
  ++(said == nullptr ? faults_ : *said ? yes_ : no_);
  votes_[node] = std::move(vote);

  const std::size_t answered = yes_ + no_;
  const bool agreed = !rules_.hear_all && (carried() || defeated());
  if (agreed || inquorate() || answered + faults_ == votes_.size()) return close();
  if (answered >= majority_of(votes_.size()) && rules_.linger < forever && timer_.at() == never) {
    timer_.set(scheduler_.now() + rules_.linger);
  }
}

void Poll::close() {
  timer_.cancel();
  if (std::exchange(closed_, true)) return;
  scheduler_.defer([self = shared_from_this()] {
    self->timer_.cancel();
    std::exchange(self->conclude_, nullptr)(*self);
  });
}

const bool* Poll::answer(std::size_t node) const {
  const auto& vote = votes_[node];
  return vote ? std::get_if<bool>(&*vote) : nullptr;
}

const Fault* Poll::fault(std::size_t node) const {
  const auto& vote = votes_[node];
  return vote ? std::get_if<Fault>(&*vote) : nullptr;
}

Fault Poll::failure() const {
  Fault all = outage("no majority of the " + std::to_string(votes_.size()) + " nodes");
  std::optional<Errc> shared_code;
  std::optional<Errc> lasting_code;
  std::size_t lasting = 0;
  for (std::size_t node = 0; node < votes_.size(); ++node) {
    const Fault* each = fault(node);
    if (each == nullptr) continue;
    all.cause += " (" + each->cause + ')';
    all.may_have_run = all.may_have_run || each->may_have_run;
    shared_code = shared_code.value_or(each->code) == each->code ? each->code : Errc::unavailable;
    if (each->transient) continue;
    ++lasting;
    lasting_code = each->code;
  }
  all.transient = lasting <= spare();
  // Some of the nodes that say no for good may yet be outvoted, so they don't give the code alone.
  const bool mixed = all.transient && lasting > 0;
  all.code = mixed ? Errc::unavailable : lasting_code.value_or(shared_code.value_or(all.code));
  return all;
}

}  // namespace latchkey::detail::redlock
