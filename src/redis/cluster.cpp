#include <algorithm>
#include <vector>

#include "redis/decode.hpp"
#include "redis/server_error.hpp"
#include "redis/topology.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr Millis refresh_spacing{50};

class Cluster final : public Topology {
 public:
  Cluster(Loop& loop, Owner& owner, const Config& config, Duration timeout)
      : loop_{loop}, owner_{owner}, timeout_{timeout}, seeds_{config.endpoints}, known_{seeds_} {
    if (seeds_.size() == 1) contact_ = &owner.node(seeds_.front());
  }

  Node* locate(Slot slot) override {
    if (contact_ == nullptr) {
      if (!refreshing_) refresh_from_next();
      return nullptr;
    }
    if (stale_ && !refreshing_ && loop_.now() >= next_refresh_) refresh_from_next();
    return last_known(slot);
  }

  [[nodiscard]] Node* last_known(Slot slot) const override {
    return !slots_.empty() && slots_[slot] != nullptr ? slots_[slot] : contact_;
  }

  // Learn of the other nodes now, while this one is alive to tell.
  void on_ready(Node& node, Connection& connection) override {
    if (connection.greeting().cluster && slots_.empty() && !refreshing_) refresh(node, connection);
  }

  void on_lost(Node& node) override {
    if (slots_.empty()) return;
    stale_ = true;
    suspect_ = &node;
  }

  void on_moved(Slot slot, Node& node) override {
    slots_.resize(slot_count);
    slots_[slot] = &node;
    remember(node.endpoint());
    if (!refreshing_ && loop_.now() >= next_refresh_) refresh(node, node.lane({}).connection());
  }

 private:
  void remember(const Endpoint& endpoint) {
    if (known_.size() < max_cluster_size &&
        std::find(known_.begin(), known_.end(), endpoint) == known_.end()) {
      known_.push_back(endpoint);
    }
  }

  void refresh_from_next() {
    Node* node = &owner_.node(known_[turn_++ % known_.size()]);
    if (node == suspect_) node = &owner_.node(known_[turn_++ % known_.size()]);
    refresh(*node, node->lane({}).connection());
  }

  void refresh(Node& node, Connection& connection) {
    refreshing_ = true;
    // On a connection in use, a short patience would fail other callers' requests too.
    const Duration patience =
        connection.ready() ? timeout_ : discovery_patience(timeout_, known_.size());
    connection.send({"CLUSTER", "SLOTS"}, patience,
                    [this, &node, &connection](const Result<Reply>& result) {
                      refreshing_ = false;
                      next_refresh_ = loop_.now() + refresh_spacing;
                      const Reply* reply = std::get_if<Reply>(&result);
                      reply != nullptr ? on_answer(node, connection, *reply)
                                       : on_fault(std::get<Fault>(result));
                    });
  }

  void on_fault(const Fault& fault) {
    if (contact_ != nullptr) return;
    if (fault.transient && turn_ % known_.size() != 0) return refresh_from_next();
    owner_.on_settled(fault);
  }

  void on_answer(Node& node, const Connection& connection, Reply reply) {
    if (const auto error = reply.error()) {
      const Fault fault = ServerError::parse(*error).fault;
      if (fault.transient) return on_fault(fault);
      // Clients that picked different ones of unrelated servers would not exclude each other.
      if (contact_ == nullptr && !connection.greeting().cluster) {
        return owner_.on_settled(Fault{
            Errc::invalid_argument, "the URL lists several hosts, but " + node.endpoint().text() +
                                        " is not in a Cluster; name one server, or use Sentinel"});
      }
      // The ACL denies the map, so it fills from redirections.
      slots_.resize(slot_count);
      std::replace(slots_.begin(), slots_.end(), suspect_, static_cast<Node*>(nullptr));
    } else {
      adopt(slot_map_in(reply, node.endpoint()));
    }
    suspect_ = nullptr;
    stale_ = false;
    if (std::exchange(contact_, &node) == nullptr) owner_.on_settled(std::nullopt);
  }

  void adopt(SlotMap map) {
    if (!map.members.empty()) {
      known_ = std::move(map.members);
      for (const Endpoint& seed : seeds_) remember(seed);
    }
    std::vector<Node*> slots(slot_count);
    for (const auto& [first, last, primary] : map.ranges) {
      std::fill(slots.begin() + first, slots.begin() + last + 1, &owner_.node(primary));
    }
    const bool changed = !slots_.empty() && slots != slots_;
    slots_ = std::move(slots);
    if (!changed) return;
    // Requests that went to a frozen primary meanwhile need not wait for their own timeouts.
    if (suspect_ != nullptr && std::find(slots_.begin(), slots_.end(), suspect_) == slots_.end()) {
      suspect_->disconnect(outage("the Cluster has chosen another primary"));
    }
    owner_.on_failover();
  }

  Loop& loop_;
  Owner& owner_;
  Duration timeout_;
  std::vector<Endpoint> seeds_;
  std::vector<Endpoint> known_;  // The seeds, and every primary and replica of the last map.
  std::vector<Node*> slots_;     // Empty unless this is a Cluster.
  Node* contact_ = nullptr;      // For slots with no known owner.
  Node* suspect_ = nullptr;
  std::size_t turn_ = 0;
  Time next_refresh_{};
  bool refreshing_ = false;
  bool stale_ = false;
};

}  // namespace

std::unique_ptr<Topology> make_cluster(Loop& loop, Topology::Owner& owner, const Config& config,
                                       const Login& login) {
  return std::make_unique<Cluster>(loop, owner, config, login.timeout);
}

}  // namespace latchkey::detail::redis
