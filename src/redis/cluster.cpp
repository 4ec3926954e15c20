#include <algorithm>
#include <vector>

#include "redis/server_error.hpp"
#include "redis/topology.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr Millis refresh_spacing{50};
constexpr std::size_t max_known_nodes = 4096;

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
    if (known_.size() < max_known_nodes &&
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
      read_map(reply, node);
    }
    suspect_ = nullptr;
    stale_ = false;
    if (std::exchange(contact_, &node) == nullptr) owner_.on_settled(std::nullopt);
  }

  void read_map(Reply ranges, Node& source) {
    std::vector<Node*> slots(slot_count);
    if (ranges.size() > 0) known_ = seeds_;
    for (std::size_t index = 0; index < std::min<std::size_t>(ranges.size(), slot_count); ++index) {
      const Reply range = ranges[index];
      const auto first = range[0].integer();
      const auto last = range[1].integer();
      if (!first || !last || *first < 0 || *first > *last || *last >= slot_count) continue;
      for (std::size_t member = 2; member < range.size(); ++member) {
        const auto endpoint = announced(range[member][0].text().value_or(""),
                                        range[member][1].integer(), source.endpoint());
        if (!endpoint || known_.size() >= max_known_nodes) continue;
        remember(*endpoint);
        if (member == 2)
          std::fill(slots.begin() + *first, slots.begin() + *last + 1, &owner_.node(*endpoint));
      }
    }
    const bool changed = !slots_.empty() && slots != slots_;
    slots_ = std::move(slots);
    if (changed) owner_.on_failover();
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

std::optional<Endpoint> announced(std::string_view host, std::optional<std::int64_t> port,
                                  const Endpoint& announcer) {
  if (!port || *port < 1 || *port > 65535 || host.size() > 255) return std::nullopt;
  if (host.find('\0') != std::string_view::npos) return std::nullopt;
  return Endpoint{host.empty() || host == "?" ? announcer.host : std::string{host},
                  static_cast<std::uint16_t>(*port)};
}

}  // namespace latchkey::detail::redis
