#include "redis/cluster/cluster.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "net/plurality.hpp"
#include "redis/cluster/cluster_seeds.hpp"
#include "redis/cluster/cluster_votes.hpp"
#include "redis/topology/topology.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr Millis refresh_spacing{50};
/// While a primary doesn't answer, the map is read this often, so that holders reach its successor
/// within the grace.
constexpr Millis failover_poll{200};
/// A Cluster counts as gone once every member has failed for this long. Less may be a cut
/// connection. A minority of the seeds takes longer to be believed, since it may be a stranger.
constexpr Millis gone_after{1000};
constexpr Millis gone_for_a_minority_after{10'000};
constexpr Millis prune_delay{1000};

/// A Redis Cluster. The URL's seeds decide *which* Cluster; its own nodes then keep the slot map up
/// to date. A Cluster is known by its nodes' IDs, and every new connection must show one of them.
class Cluster final : public Topology {
 public:
  explicit Cluster(const Context& context)
      : Topology{context},
        one_host_{context.config.endpoints.size() == 1},
        seeds_{loop_,
               context.config.endpoints,
               context.options,
               {[this](const auto& answers, const auto& failure) { on_seeds(answers, failure); },
                [this] { return contact_ != nullptr && listener_.in_use(); }}} {
    options_.read_grace.reset();  // Each node has its own.
    options_.extra_steps.push_back({{"CLUSTER", "SLOTS"}, [this](Reply reply, ServerInfo& server) {
                                      server.other_cluster = !is_ours(reply, server);
                                      return server.other_cluster ? std::nullopt
                                                                  : map_failure(reply);
                                    }});
    options_.verify_server = [](const ServerInfo& server) -> std::optional<Fault> {
      if (!server.other_cluster) return std::nullopt;
      return outage("what answers at this address is not a node of this Cluster");
    };
  }

  Node* locate(Slot slot) override {
    if (!seeds_.survey().up_to_date() || contact_ == nullptr) return nullptr;
    if (stale_) refresh();
    if (poll_timer_.at() == never) poll_timer_.set(loop_.now() + failover_poll);
    return last_known(slot);
  }

  [[nodiscard]] Node* last_known(Slot slot) const override {
    return !slots_.empty() && slots_[slot] != nullptr ? slots_[slot] : contact_;
  }

  [[nodiscard]] std::optional<Slot> grace_slot(const Node& node) const override {
    const auto found = shards_.find(&node);
    return found != shards_.end() ? std::optional{found->second.first_slot} : std::nullopt;
  }

  [[nodiscard]] int replicas_of(const Node& node) const override {
    const auto found = shards_.find(&node);
    return found != shards_.end() ? found->second.replicas : 0;
  }

  // If the ACL denies the map, there is nobody to ask.
  bool vouches_for(const Node& node, Time since) override {
    return primaries_.empty() || votes_.vouch(node, primaries_, since);
  }

  void on_moved(Slot slot, Node& node) override {
    if (contact_ == nullptr) return;
    slots_[slot] = &node;
    remember(node.endpoint());
    stale_ = true;
    refresh(&node);
  }

  [[nodiscard]] std::string_view advice_if_unreachable() const override {
    return "the Cluster announces this address, so if there is NAT in between, set "
           "cluster-announce-ip and cluster-announce-port on its nodes";
  }

 private:
  using SeedView = ClusterSeeds::SeedView;

  struct Shard {
    Slot first_slot = 0;
    int replicas = 0;
  };

  void poll_for_failover() {
    if (contact_ == nullptr || !listener_.in_use()) return;
    poll_timer_.set(loop_.now() + failover_poll);
    const auto silent = std::ranges::find_if(
        primaries_, [](const Node* each) { return each->in_trouble(failover_poll); });
    if (silent == primaries_.end()) return;
    on_lost(**silent);
    refresh();
  }

  void on_lost(Node& node) override {
    stale_ = true;
    suspect_ = &node;
  }

  [[nodiscard]] bool is_ours(Reply slots, const ServerInfo& server) const {
    if (server.mode == ServerInfo::Mode::standalone) return false;
    // If the ACL denies the map, there is no telling.
    return slots.error() || ids_.empty() || share_a_node(ids_, slot_map_in(slots, {}).ids);
  }

  [[nodiscard]] bool is_ours(const SeedView& answer) const {
    return contact_ != nullptr && !answer.standalone && may_be_one_cluster(ids_, answer.map.ids);
  }

  // Which Cluster.

  void on_seeds(const std::vector<SeedView>& answers, const std::optional<Fault>& failure) {
    const SeedView* winner = plurality(answers, ClusterSeeds::agree);
    const bool majority = winner != nullptr && seeds_.majority_for(*winner, answers);
    if (winner != nullptr && !is_ours(*winner) && should_follow(*winner, majority)) {
      if (winner->standalone) return leave_for_standalone();
      change_to(*winner);
    }

    dispute_.reset();
    if (winner != nullptr && is_ours(*winner)) {
      vouched_for_ = vouched_for_ || majority || one_host_;
      note_our_seeds(answers);
      if (failing_for(gone_after)) adopt(*winner);
    } else if (winner != nullptr) {
      // New clients would lock there.
      dispute_ = outage(
          winner->seed.text() +
          " in the URL no longer belongs to the Cluster that this client uses; correct the URL");
    } else if (!answers.empty() && !vouched_for_) {
      dispute_ =
          outage("the URL's addresses belong to different Clusters, and none has a majority");
    }
    if (contact_ != nullptr) {
      // Seeds that have news, or that can't give any, leave it to the nodes.
      const auto confirms = [this](const SeedView& each) { return is_ours(each); };
      const auto has_news = [this](const SeedView& each) { return is_ours(each) && each.changed; };
      stale_ = stale_ || std::none_of(answers.begin(), answers.end(), confirms) ||
               std::any_of(answers.begin(), answers.end(), has_news);
      if (stale_) refresh();
      router_.resume(nullptr, std::nullopt);
    } else if (failure || dispute_) {
      seeds_.survey().invalidate();
      router_.resume(nullptr, failure ? failure : dispute_);
    }
  }

  /// Whether to leave the known Cluster for the one that the seeds now favour. An address that has
  /// changed hands is no reason; a host name that has moved is.
  [[nodiscard]] bool should_follow(const SeedView& winner, bool majority) const {
    if (!vouched_for_) return true;
    if (!one_host_) return majority || failing_for(gone_for_a_minority_after);
    return failing_for(gone_after) ||
           std::find(our_seeds_.begin(), our_seeds_.end(), winner.seed) == our_seeds_.end();
  }

  void note_our_seeds(const std::vector<SeedView>& answers) {
    const auto& entries = seeds_.survey().entries();
    std::erase_if(our_seeds_, [&](const Address& seed) {
      return std::none_of(entries.begin(), entries.end(),
                          [&](const auto& entry) { return entry.address == seed; });
    });
    for (const SeedView& answer : answers) {
      if (is_ours(answer) &&
          std::find(our_seeds_.begin(), our_seeds_.end(), answer.seed) == our_seeds_.end()) {
        our_seeds_.push_back(answer.seed);
      }
    }
  }

  [[nodiscard]] bool failing_for(Duration length) const {
    return loop_.now() - length >= failing_since_;
  }

  void change_to(const SeedView& answer) {
    const bool had_one = contact_ != nullptr;
    forget();
    adopt(answer);
    if (!had_one) return;
    disconnect_all(outage("the URL now leads to another Cluster"));
    announce_failover();
  }

  void leave_for_standalone() {
    forget();
    seeds_.survey().invalidate();
    seeds_.close();
    router_.use_cluster(false);
    disconnect_all(outage("the URL now leads to a server that is in no Cluster"));
  }

  void forget() {
    ids_.clear();
    our_seeds_.clear();
    members_.clear();
    slots_.clear();
    shards_.clear();
    primaries_.clear();
    contact_ = nullptr;
    vouched_for_ = false;
    dispute_.reset();
    end_refresh();
  }

  // Its slot map.

  /// Asks `first`, and then one member after another, until one answers.
  void refresh(Node* first = nullptr) {
    if (refreshing_ || loop_.now() < next_refresh_) return;
    refreshing_ = true;
    asked_ = failed_ = 0;
    ask(first != nullptr ? *first : next_member());
  }

  Node& next_member() {
    Node* member = &node(members_[turn_++ % members_.size()]);
    if (member == suspect_ && asked_ == 0) member = &node(members_[turn_++ % members_.size()]);
    return *member;
  }

  void ask_another() {
    if (asked_ < members_.size()) ask(next_member());
  }

  void ask(Node& member) {
    ++asked_;
    ask_another_timer_.set(loop_.now() + options_.timeout / 4);
    const auto done = [this, &member, refresh = refreshes_](const Response& response) {
      if (refresh == refreshes_) on_map(member, response);
    };
    router_.send({.command = {"CLUSTER", "SLOTS"}, .done = done, .node = &member});
  }

  void on_map(const Node& member, const Response& response) {
    const SeedView answer{{member.endpoint(), member.endpoint()},
                          slot_map_in(response.reply, member.endpoint())};
    const bool denied = response.error && response.error->forbidden();
    if (denied || (!answer.map.ranges.empty() && is_ours(answer))) return adopt(answer);

    if (++failed_ < std::max(asked_, members_.size())) return ask_another_timer_.set(loop_.now());
    end_refresh();
    failing_since_ = std::min(failing_since_, loop_.now());
    // Its nodes may all have been replaced, which only the seeds can tell.
    if (failing_for(gone_after)) seeds_.survey().invalidate();
  }

  void end_refresh() {
    ++refreshes_;
    refreshing_ = false;
    next_refresh_ = loop_.now() + refresh_spacing;
    ask_another_timer_.cancel();
  }

  void adopt(const SeedView& answer) {
    end_refresh();
    stale_ = false;
    failing_since_ = never;
    prune_timer_.set(std::min(prune_timer_.at(), loop_.now() + prune_delay));
    contact_ =
        &node(answer.map.ranges.empty() ? answer.seed.name : answer.map.ranges.front().primary);
    Node* const suspect = std::exchange(suspect_, nullptr);
    if (answer.map.ranges.empty()) {
      // The ACL denies the map, so it fills from redirections.
      remember(answer.seed.name);
      slots_.resize(slot_count);
      std::replace(slots_.begin(), slots_.end(), suspect, static_cast<Node*>(nullptr));
      return;
    }

    ids_ = answer.map.ids;
    members_ = answer.map.members;
    std::vector<Node*> slots(slot_count);
    shards_.clear();
    primaries_.clear();
    for (const auto& [first, last, address, replicas] : answer.map.ranges) {
      Node* const primary = &node(address);
      std::fill(slots.begin() + first, slots.begin() + last + 1, primary);
      const auto [shard, is_new] = shards_.try_emplace(primary, Shard{first, replicas});
      shard->second.first_slot = std::min(shard->second.first_slot, first);
      if (is_new) primaries_.push_back(primary);
    }
    const bool changed = !slots_.empty() && slots != slots_;
    slots_ = std::move(slots);
    if (!changed) return;
    // Requests that went to a frozen primary meanwhile need not wait for their own timeouts.
    if (suspect != nullptr && std::find(slots_.begin(), slots_.end(), suspect) == slots_.end()) {
      suspect->disconnect(outage("the Cluster has chosen another primary"));
    }
    announce_failover();
  }

  /// Drops the nodes that have left the map, with their connections.
  void prune_nodes() {
    std::set<const Node*> in_use(slots_.begin(), slots_.end());
    in_use.insert(primaries_.begin(), primaries_.end());
    in_use.insert(contact_);
    const auto wanted = [&](const Node& each) {
      return in_use.contains(&each) || std::ranges::count(members_, each.endpoint()) > 0;
    };
    const auto forget = [this](const Node& each) {
      votes_.forget(each);
      if (suspect_ == &each) suspect_ = nullptr;
    };
    if (!prune(wanted, forget)) prune_timer_.set(loop_.now() + prune_delay);
  }

  void remember(const Endpoint& endpoint) {
    if (members_.size() < max_cluster_size &&
        std::find(members_.begin(), members_.end(), endpoint) == members_.end()) {
      members_.push_back(endpoint);
    }
  }

  const bool one_host_;
  ClusterSeeds seeds_;
  NodeIds ids_;
  bool vouched_for_ = false;        // By most of the seeds, at some time.
  std::vector<Address> our_seeds_;  // Those of the URL's addresses that have been in it.
  Time failing_since_ = never;      // Every member has failed since then.

  std::vector<Endpoint> members_;  // Every primary and replica of the last map.
  std::vector<Node*> slots_;
  std::vector<Node*> primaries_;
  std::map<const Node*, Shard> shards_;
  ClusterVotes votes_{loop_, router_};
  Timer poll_timer_{loop_, [this] { poll_for_failover(); }};
  Timer prune_timer_{loop_, [this] { loop_.defer([this] { prune_nodes(); }); }};
  Node* contact_ = nullptr;  // For slots with no known owner. Null: no Cluster is known yet.
  Node* suspect_ = nullptr;  // The last node that failed.
  bool stale_ = false;

  bool refreshing_ = false;
  std::uint64_t refreshes_ = 0;
  std::size_t asked_ = 0;
  std::size_t failed_ = 0;
  std::size_t turn_ = 0;
  Time next_refresh_{};
  Timer ask_another_timer_{loop_, [this] { ask_another(); }};
};

}  // namespace

std::unique_ptr<Topology> make_cluster(const Topology::Context& context) {
  return std::make_unique<Cluster>(context);
}

}  // namespace latchkey::detail::redis
