#include "redlock/admin.hpp"

#include <utility>

#include "redlock/aggregate.hpp"
#include "redlock/quorum_claim.hpp"
#include "redlock/scan.hpp"

namespace latchkey::detail::redlock {
namespace {

class RedlockAdmin final : public Admin {
 public:
  RedlockAdmin(Loop& loop, const ClientOptions& options, std::shared_ptr<Quorum> quorum,
               std::shared_ptr<Backend> backend)
      : Admin{loop},
        loop_{loop},
        node_timeout_{Duration{timeout_of(options)} / 2},
        quorum_{std::move(quorum)},
        backend_{std::move(backend)} {}

  void break_lock(const std::string& key, LockInfo::Kind /*kind*/, const LockInfo::Holder& holder,
                  Done<bool> done) override {
    // As the holder's own release would, with its retries on the nodes that are down.
    const QuorumClaimPtr whole =
        quorum_claim(backend_->make_claim({key, holder.token, holder.owner, {}}));
    whole->stage = QuorumClaim::Stage::won;
    for (NodeClaim& part : whole->parts) {
      part.may_hold = part.granted = redis::redis_claim(*part.claim).may_have_age = true;
    }
    backend_->release(whole, std::move(done));
  }

  void replace_holder(const std::string& key, LockInfo::Kind /*kind*/,
                      const LockInfo::Holder& holder, const LockInfo::Holder& placeholder,
                      Done<bool> done) override {
    const auto vote = quorum_->open(
        {quorum_->slow_limit(), true}, [done = std::move(done)](const QuorumVote& votes) {
          votes.no_quorum() ? done(votes.failure()) : done(votes.accepted());
        });
    for (const std::size_t index : quorum_->responsive(*vote)) {
      nodes_[index].replace_holder(key, holder, placeholder, QuorumVote::voter(vote, index));
    }
  }

  [[nodiscard]] std::shared_ptr<Scan> scan(KeyFilter filter) override {
    return make_scan(loop_, nodes_, node_timeout_, std::move(filter));
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    quorum_->once_verified(quorum_->slow_limit(), done, [=, this] {
      const auto views = std::make_shared<std::vector<std::optional<LockInfo>>>(nodes_.size());
      const auto vote =
          quorum_->open({quorum_->slow_limit(), true}, [views, done](const QuorumVote& votes) {
            votes.no_quorum() ? done(votes.failure()) : done(majority_view(*views));
          });
      for (const std::size_t index : quorum_->responsive(*vote)) {
        nodes_[index].inspect(key, [vote, views, index](Result<LockInfo> result) {
          if (Fault* fault = std::get_if<Fault>(&result))
            return vote->cast(index, std::move(*fault));
          (*views)[index] = std::get<LockInfo>(std::move(result));
          vote->cast(index, true);
        });
      }
    });
  }

  void describe(Done<NodeReports> done) override {
    describe_all(loop_, nodes_, node_timeout_, std::move(done));
  }

  [[nodiscard]] Denials denials() const override {
    Denials any;
    for (const QuorumNode& node : nodes_) any.restart_grace |= node.denials().restart_grace;
    return any;
  }

 private:
  Loop& loop_;
  const Duration node_timeout_;
  const std::shared_ptr<Quorum> quorum_;
  const std::shared_ptr<Backend> backend_;
  std::deque<QuorumNode>& nodes_ = quorum_->nodes();
};

}  // namespace

std::shared_ptr<Admin> make_admin(Loop& loop, const ClientOptions& options,
                                  std::shared_ptr<Quorum> quorum,
                                  std::shared_ptr<Backend> backend) {
  return std::make_shared<RedlockAdmin>(loop, options, std::move(quorum), std::move(backend));
}

}  // namespace latchkey::detail::redlock
