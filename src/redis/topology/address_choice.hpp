#pragma once

#include <functional>
#include <optional>

#include "redis/topology/probes.hpp"

namespace latchkey::detail::redis {

/// Which address of one host name to use: the first that would accept a write, in an order that is
/// the same for every client. It moves on when the name does, and moves back when an earlier
/// address recovers, so old and new clients end up on the same one.
class AddressChoice final : private Survey::Owner {
 public:
  struct Hooks {
    /// After each look at the addresses. There is a fault only if the name has never had one.
    std::function<void(const Result<Address>&)> on_choice;
    std::function<bool()> in_use;
  };

  AddressChoice(Loop& loop, const Endpoint& host, const ConnectOptions& options, Hooks hooks);

  /// False: wait for `on_choice`.
  bool up_to_date() { return survey_.up_to_date() && chosen_; }
  /// The chosen address has failed, so look again.
  void suspect();
  [[nodiscard]] bool at_rest() const { return survey_.at_rest() && probes_.at_rest(); }

 private:
  void on_new_addresses() override { probes_.close_all(); }
  void ask(std::size_t index, Survey::Answered done) override;
  [[nodiscard]] bool enough_answers() const override;
  void decide(const std::optional<Fault>& failure) override;
  [[nodiscard]] bool in_use() const override { return hooks_.in_use(); }

  Hooks hooks_;
  const Command probe_;
  Survey survey_;
  Probes probes_;
  std::optional<Address> chosen_;
  bool suspected_ = false;
};

}  // namespace latchkey::detail::redis
