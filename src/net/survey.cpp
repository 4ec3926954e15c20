#include "net/survey.hpp"

#include <algorithm>

namespace latchkey::detail {
namespace {

/// The least time between the starts of two rounds, however often they are asked for.
constexpr Millis round_spacing{20};

}  // namespace

Survey::Survey(Loop& loop, Owner& owner, const std::vector<Endpoint>& hosts, Duration interval,
               Duration timeout)
    : loop_{loop},
      owner_{owner},
      interval_{interval},
      timeout_{timeout},
      resolver_{loop, hosts, [this] { on_lookup(); }} {}

bool Survey::up_to_date() {
  const Time now = loop_.now();
  if (state_ == State::idle && now >= next_round_ && !std::exchange(requested_, true)) {
    timer_.set(began_ + round_spacing);
  }
  return now < trusted_until_;
}

void Survey::invalidate() {
  next_round_ = next_lookup_ = trusted_until_ = {};
}

void Survey::ask_soon() {
  if (state_ == State::idle) next_round_ = {};
  up_to_date();
}

bool Survey::most_answered() const {
  const auto count = std::count_if(entries_.begin(), entries_.end(), std::mem_fn(&Entry::answered));
  return 2 * static_cast<std::size_t>(count) > entries_.size();
}

void Survey::on_timer() {
  switch (state_) {
    case State::idle:
      if (std::exchange(requested_, false) || owner_.in_use()) begin_round();
      return;
    case State::resolving:
      if (!resolver_.addresses().empty()) return ask_all();
      return conclude(outage("the host name has not been resolved in time"));
    case State::asking:
      return conclude(std::nullopt);
  }
}

void Survey::begin_round() {
  began_ = loop_.now();
  ends_by_ = began_ + timeout_;
  next_round_ = began_ + interval_;
  state_ = State::resolving;
  // After a failed lookup, a name without an address is tried again in every round.
  if (began_ >= next_lookup_ || entries_.empty()) {
    next_lookup_ = began_ + lookup_interval - round_spacing;
    resolver_.start();
  }
  // Old addresses may be wrong by now, so a slow lookup gets most of the caller's time. While the
  // decision is recent, it holds up nothing: `on_lookup` starts another round if need be.
  timer_.set(began_ + (entries_.empty() ? timeout_ / 4 : timeout_ * 3 / 4));
  const bool wait_for_lookup = resolver_.busy() && began_ >= trusted_until_;
  if (!wait_for_lookup && !resolver_.addresses().empty()) ask_all();
}

void Survey::on_lookup() {
  if (state_ != State::resolving) {
    if (addresses_changed()) ask_all();
  } else if (!resolver_.busy()) {
    if (!resolver_.addresses().empty()) return ask_all();
    if (resolver_.fault()) conclude(resolver_.fault());
  }
}

bool Survey::addresses_changed() const {
  const std::vector<Address> addresses = resolver_.addresses();
  const auto same = [](const Address& address, const Entry& entry) {
    return address == entry.address;
  };
  return !std::equal(addresses.begin(), addresses.end(), entries_.begin(), entries_.end(), same);
}

void Survey::ask_all(bool await_all) {
  await_all_ = await_all;
  if (addresses_changed()) {
    ++generation_;
    entries_.clear();
    for (const Address& address : resolver_.addresses()) entries_.push_back({address});
    owner_.on_new_addresses();
  }

  const Time now = loop_.now();
  // All are marked first, so that an answer which comes at once doesn't end the round.
  std::vector<std::size_t> idle;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    Entry& entry = entries_[index];
    if (!std::exchange(entry.pending, true)) {
      idle.push_back(index);
      entry.asked_recently_before = now < std::exchange(entry.asked_at, now) + 2 * interval_;
    } else if (!entry.fault && !await_all) {
      entry.fault = outage(entry.address.text() + ": it has not answered an earlier request");
    }
  }
  const Time limit = now + timeout_ / 4;
  ends_by_ = state_ == State::resolving ? std::min(ends_by_, limit) : limit;
  state_ = State::asking;
  timer_.set(awaits_answer() ? limit : now);
  for (const std::size_t index : idle) {
    owner_.ask(index, [this, index, generation = generation_](std::optional<Fault> fault) {
      if (generation == generation_) on_answer(index, std::move(fault));
    });
  }
}

void Survey::on_answer(std::size_t index, std::optional<Fault> fault) {
  Entry& entry = entries_[index];
  if (fault) {
    fault->cause.insert(0, entry.address.text() + ": ");
    fault->may_have_run = false;
  }
  const bool came_back = entry.fault && !fault;
  entry.pending = false;
  entry.fault = std::move(fault);

  if (state_ == State::resolving) return;
  if (came_back && !await_all_ && !owner_.enough_answers()) return ask_all(true);
  if (state_ == State::idle) return owner_.decide(combined_fault());
  if (!awaits_answer()) return conclude(combined_fault());
  if (owner_.enough_answers()) timer_.set(std::min(timer_.at(), loop_.now() + timeout_ / 20));
}

bool Survey::awaits_answer() const {
  return std::any_of(entries_.begin(), entries_.end(), [this](const Entry& entry) {
    return entry.pending && (await_all_ || !entry.fault);
  });
}

void Survey::conclude(const std::optional<Fault>& failure) {
  state_ = State::idle;
  await_all_ = false;
  requested_ = false;  // A late answer or lookup may have started this round in place of that one.
  // Answers that waited in the socket while the process was paused are older than they seem.
  trusted_until_ = std::min(loop_.now(), ends_by_) + 2 * interval_;
  timer_.set(std::max(next_round_, began_ + interval_));
  owner_.decide(failure);
}

// A lasting fault, such as a denial, says most. But if another host is only down, it is worth
// asking again. The addresses of one name count as one host: "localhost" has one that is closed.
std::optional<Fault> Survey::combined_fault() const {
  const Entry* chosen = nullptr;
  for (const Entry& entry : entries_) {
    if (!entry.fault) return std::nullopt;
    if (chosen == nullptr || (chosen->fault->transient && !entry.fault->transient)) chosen = &entry;
  }
  if (chosen == nullptr) return std::nullopt;
  Fault fault = *chosen->fault;
  for (const Entry& entry : entries_) {
    if (entry.fault->transient && entry.address.name != chosen->address.name) {
      fault.transient = true;
    }
  }
  return fault;
}

}  // namespace latchkey::detail
