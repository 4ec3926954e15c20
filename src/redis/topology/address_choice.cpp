#include "redis/topology/address_choice.hpp"

#include <algorithm>

#include "redis/wire/server_error.hpp"

namespace latchkey::detail::redis {

AddressChoice::AddressChoice(Loop& loop, const Endpoint& host, const ConnectOptions& options,
                             Hooks hooks)
    : hooks_{std::move(hooks)},
      probe_{trial_write(options.probe_key)},
      survey_{loop, *this, {host}, lookup_interval, options.timeout},
      probes_{loop, survey_, options} {}

void AddressChoice::suspect() {
  suspected_ = true;
  survey_.invalidate();
}

void AddressChoice::ask(std::size_t index, Survey::Answered done) {
  // While the chosen address works, only those before it could take its place.
  const auto& entries = survey_.entries();
  const auto through = entries.begin() + static_cast<std::ptrdiff_t>(index) + 1;
  const bool chosen_comes_first = std::any_of(
      entries.begin(), through, [this](const auto& entry) { return entry.address == chosen_; });
  if (entries.size() == 1 || (chosen_comes_first && !suspected_)) return done(std::nullopt);

  probes_[index].send(probe_, [this, index, done](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return done(std::get<Fault>(result));
    // Neither a denial nor a redirection says anything against the server.
    const ServerError error = ServerError::parse(reply->error().value_or(""));
    const bool useless = error.fault.transient && (error.kind == ServerError::Kind::other ||
                                                   error.kind == ServerError::Kind::read_only);
    probes_.close(index);
    done(useless ? std::optional{error.fault} : std::nullopt);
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
    if (entry.answered()) return 0;
    if (entry.address == chosen_) return 1;
    if (!entry.fault) return 2;
    return entry.fault->transient ? 4 : 3;
  };
  const auto best =
      std::min_element(entries.begin(), entries.end(),
                       [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  chosen_ = best->address;
  suspected_ = !best->answered();
  hooks_.on_choice(*chosen_);
}

}  // namespace latchkey::detail::redis
