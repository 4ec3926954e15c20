#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <latchkey/detail/base/fault.hpp>
#include <latchkey/detail/base/scheduler.hpp>

namespace latchkey::detail::redlock {

constexpr std::size_t majority_of(std::size_t nodes) {
  return nodes / 2 + 1;
}

/// The nodes' votes on one question. The requests that are still out keep it alive.
class QuorumVote : public std::enable_shared_from_this<QuorumVote> {
 public:
  struct Rules {
    /// Once a majority has answered without settling it, how long the rest get.
    Duration grace = forever;
    /// Wait for every node, even once a majority agrees.
    bool wait_for_all = false;
  };
  using Conclude = std::function<void(const QuorumVote&)>;

  /// `conclude` is called once, from the loop, and never before the creator's stack has unwound.
  QuorumVote(Scheduler& scheduler, std::size_t nodes, Rules rules, Conclude conclude);

  /// A vote that comes after the conclusion changes nothing.
  void cast(std::size_t index, Result<bool> vote);
  /// A request's `done` that casts its result.
  static Done<bool> voter(const std::shared_ptr<QuorumVote>& vote, std::size_t index) {
    return [vote, index](Result<bool> result) { vote->cast(index, std::move(result)); };
  }

  [[nodiscard]] bool accepted() const { return yes_ >= majority_of(votes_.size()); }
  [[nodiscard]] bool rejected() const { return no_ > spare(); }
  /// So many nodes have failed that the rest are no majority.
  [[nodiscard]] bool no_quorum() const { return faults_ > spare(); }
  /// Null: it has not said yes or no.
  [[nodiscard]] const bool* answer(std::size_t index) const;
  /// Null: it has not failed.
  [[nodiscard]] const Fault* fault(std::size_t index) const;
  /// The nodes' faults as one, which is transient unless the lasting ones alone block a majority.
  [[nodiscard]] Fault failure() const;

 private:
  [[nodiscard]] std::size_t spare() const { return votes_.size() - majority_of(votes_.size()); }
  void close();

  Scheduler& scheduler_;
  Rules rules_;
  Conclude conclude_;
  std::vector<std::optional<Result<bool>>> votes_;
  std::size_t yes_ = 0;
  std::size_t no_ = 0;
  std::size_t faults_ = 0;
  bool closed_ = false;
  Timer timer_{scheduler_, [this] { close(); }};
};

}  // namespace latchkey::detail::redlock
