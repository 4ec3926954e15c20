#include "redis/address_choice.hpp"

#include <algorithm>

namespace latchkey::detail::redis {

AddressChoice::AddressChoice(Loop& loop, const Endpoint& host, const ConnectOptions& options,
                             Hooks hooks)
    : hooks_{std::move(hooks)},
      survey_{loop, *this, {host}, lookup_interval, options.timeout},
      probes_{loop, survey_, options} {}

void AddressChoice::suspect() {
  suspected_ = true;
  survey_.invalidate();
}

void AddressChoice::avoid() {
  avoided_ = chosen_;
  suspect();
}

void AddressChoice::ask(std::size_t index, Survey::Answered done) {
  // While the chosen address works, only those before it could take its place.
  const auto& entries = survey_.entries();
  const auto through = entries.begin() + static_cast<std::ptrdiff_t>(index) + 1;
  const bool chosen_comes_first = std::any_of(
      entries.begin(), through, [this](const auto& entry) { return entry.address == chosen_; });
  if (entries.size() == 1 || (chosen_comes_first && !suspected_)) return done(std::nullopt);

  probes_[index].send({"PING"}, [this, index, done](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return done(std::get<Fault>(result));
    // A denial of PING itself says nothing against the server.
    const auto fault = fault_in(*reply);
    probes_.close(index);
    done(fault && fault->transient ? fault : std::nullopt);
  });
}

bool AddressChoice::enough_answers() const {
  const auto& entries = survey_.entries();
  const auto first =
      std::find_if(entries.begin(), entries.end(), [](const auto& entry) { return !entry.fault; });
  return first != entries.end() && first->answered();
}

void AddressChoice::decide(const std::optional<Fault>& failure) {
  const auto& entries = survey_.entries();
  if (entries.empty()) {
    survey_.invalidate();
    return hooks_.on_choice(*failure);
  }
  // If none works, requests go to the one whose fault says most, and meet it there.
  const auto rank = [this](const Survey::Entry& entry) {
    if (entry.answered()) return entry.address == avoided_ ? 1 : 0;
    if (entry.address == chosen_) return 2;
    if (!entry.fault) return 3;
    return entry.fault->transient ? 5 : 4;
  };
  const auto best =
      std::min_element(entries.begin(), entries.end(),
                       [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  chosen_ = best->address;
  suspected_ = !best->answered();
  hooks_.on_choice(*chosen_);
}

}  // namespace latchkey::detail::redis
