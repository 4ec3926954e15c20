#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "etcd/config.hpp"
#include "etcd/member.hpp"
#include "net/survey.hpp"

namespace latchkey::detail::etcd {

/// What the addresses' identities say about which cluster a URL stands for.
struct Vote {
  ClusterId cluster = 0;  ///< The one to use; 0: none.
  /// `agreed`: more of the answering addresses lead to `cluster` than to any other, so a client
  /// that started now would choose it too. `pending`: first answers that are due could change that.
  enum class Result { agreed, pending, disputed } result = Result::disputed;
};

/// `known` is the cluster in use so far, or 0. It is left only for one that most of all addresses
/// lead to; or, when it no longer answers at all, for one that answers at more addresses than it
/// did. So a stranger at one address doesn't take over during an outage of the others.
Vote count_votes(const std::vector<Member::Identity>& identities, ClusterId known);

/// The etcd cluster that the URL stands for, and those of its addresses that lead there.
///
/// A Survey keeps both up to date. A URL with one numeric address needs none: whoever answers there
/// is the cluster.
class Membership final : private Survey::Owner {
 public:
  class Owner {
   public:
    /// `ready` may now be true. Where it is still false, `fault` is set unless more answers are
    /// due.
    virtual void on_survey(const std::optional<Fault>& fault) = 0;
    /// The URL now leads to another cluster. All connections to the old one have been closed.
    virtual void on_cluster_changed() = 0;

   protected:
    ~Owner() = default;
  };

  Membership(Loop& loop, Owner& owner, const Listener& listener, const Config& config,
             Duration timeout);

  /// 0 until it is known.
  [[nodiscard]] ClusterId id() const { return id_; }
  [[nodiscard]] bool single_address() const { return !survey_; }

  /// Whether there is a member to send to; if not, `on_survey` will be called. A request that could
  /// grant a lock `needs_agreement`: a recent survey that found no other cluster as well supported.
  bool ready(bool needs_agreement);
  /// The cluster's members, in the order to try them: the one in use first, and those that failed
  /// their last probe last.
  [[nodiscard]] std::vector<Member*> members() const;

  /// Another member is used from now on, if this one was and there is another.
  void avoid(const Member& member);
  /// What is known seems wrong, so the next call waits for a new survey.
  void survey_again();
  /// Checks the cluster ID in a member's reply. False if the reply must not be used.
  bool accept(Member& member, ClusterId replied);

 private:
  void on_new_addresses() override;
  void ask(std::size_t index, Survey::Answered done) override;
  [[nodiscard]] bool enough_answers() const override;
  void decide(const std::optional<Fault>& failure) override;
  [[nodiscard]] bool in_use() const override { return listener_.in_use(); }

  [[nodiscard]] bool belongs(const Member& member) const;
  [[nodiscard]] Fault dispute() const;
  void change_to(ClusterId id);

  Loop& loop_;
  Owner& owner_;
  const Listener& listener_;
  const Duration timeout_;
  Member::Settings settings_;
  std::vector<std::shared_ptr<Member>> members_;  // One for each of the survey's entries.
  const Member* in_use_ = nullptr;
  ClusterId id_ = 0;
  bool agreed_ = false;
  std::optional<Survey> survey_;
};

}  // namespace latchkey::detail::etcd
