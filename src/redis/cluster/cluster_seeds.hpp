#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "redis/cluster/slot_map.hpp"
#include "redis/topology/probes.hpp"

namespace latchkey::detail::redis {

/// Asks the URL's addresses, the seeds, which Cluster they are in. Any of them may have been taken
/// over by a node of another, so they vote.
class ClusterSeeds final : private Survey::Owner {
 public:
  struct SeedView {
    Address seed;
    SlotMap map = {};         ///< Empty if an ACL denies it.
    bool standalone = false;  ///< It is in no Cluster.
    bool changed = false;     ///< The map differs from the one that this seed gave before.
  };

  struct Hooks {
    /// With no answers and no failure, it will be called again.
    std::function<void(const std::vector<SeedView>&, const std::optional<Fault>& failure)>
        on_answers;
    std::function<bool()> in_use;
  };

  ClusterSeeds(Loop& loop, const std::vector<Endpoint>& hosts, const ConnectOptions& options,
               Hooks hooks);

  Survey& survey() { return survey_; }
  /// Whether more than half of all the seeds, answering or not, agree with `answer`.
  [[nodiscard]] bool majority_for(const SeedView& answer,
                                  const std::vector<SeedView>& answers) const;
  void close() { probes_.close_all(); }

  /// Whether two answers may be of one Cluster.
  static bool agree(const SeedView& one, const SeedView& other);

 private:
  void on_new_addresses() override;
  void ask(std::size_t index, Survey::Answered done) override;
  std::optional<Fault> on_reply(std::size_t index, const ServerInfo& server, Reply reply);
  [[nodiscard]] bool enough_answers() const override { return survey_.most_answered(); }
  void decide(const std::optional<Fault>& failure) override;
  [[nodiscard]] bool in_use() const override { return hooks_.in_use(); }

  const bool several_hosts_;
  Hooks hooks_;
  Survey survey_;
  Probes probes_;
  std::vector<std::optional<SeedView>> answers_;  // The last of each of the survey's entries.
};

}  // namespace latchkey::detail::redis
