#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "redis/topology/request.hpp"
#include "redis/url/config.hpp"

namespace latchkey::detail::redis {

/// Knows which server has a key: the one that was named, a Cluster's, or the sentinels' choice.
class Topology : protected Node::Owner {
 public:
  class Owner {
   public:
    virtual void send(Request request) = 0;
    /// Requests that waited for `node`, or for `locate` if that is null, can go on; or, with a
    /// fault, can't.
    virtual void resume(const Node* node, const std::optional<Fault>& fault) = 0;
    virtual void on_status(const Node& node, const ServerStatus& status) = 0;
    /// Whether a request is on its way to `node`.
    [[nodiscard]] virtual bool uses(const Node& node) const = 0;
    /// The URL's one host has turned out to be in a Cluster, or to be so no longer.
    virtual void use_cluster(bool cluster) = 0;

   protected:
    ~Owner() = default;
  };

  struct Context {
    Loop& loop;
    Listener& listener;
    Owner& router;
    const Config& config;
    const ConnectOptions& options;
  };

  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;
  virtual ~Topology() = default;

  /// Null: wait for `resume`.
  virtual Node* locate(Slot slot) = 0;
  /// Asks nobody, so it may be out of date, or null.
  [[nodiscard]] virtual Node* last_known(Slot slot) const = 0;
  /// Set while the URL's servers disagree on who is the primary. No lock may be granted then; held
  /// ones are still renewed and released where they are.
  [[nodiscard]] const std::optional<Fault>& dispute() const { return dispute_; }

  /// The slot of the key that records `node`'s restart grace. None if it is not known to have any.
  [[nodiscard]] virtual std::optional<Slot> grace_slot(const Node& /*node*/) const { return 0; }
  /// How many replicas could be promoted in its place, whether or not it hears from them.
  [[nodiscard]] virtual int replicas_of(const Node& /*node*/) const { return 0; }
  /// Whether most of those who could replace `node` have named it as a primary, when asked at
  /// `since` or later. If not, they are asked. True if there is nobody to ask.
  virtual bool vouches_for(const Node& /*node*/, Time /*since*/) { return true; }

  /// `node` says that it can't serve for now, or sends requests where they can't go.
  /// A primary that is cut off from its Cluster does that, and never hears of its successor.
  void on_refusal(Node& node) { on_lost(node); }
  /// `node` has the slot now.
  virtual void on_moved(Slot /*slot*/, Node& /*node*/) {}
  /// What to tell a user about a node that has never been reached.
  [[nodiscard]] virtual std::string_view advice_if_unreachable() const { return {}; }

  /// The node at that address, made on first use. It may be pruned once no request uses it, so
  /// whoever needs it for longer keeps the address.
  Node& node(const Endpoint& endpoint) {
    auto& node = nodes_[endpoint.text()];
    if (node) return **node;
    if (spare_.empty()) spare_.push_back(std::make_unique<std::optional<Node>>());
    node = std::move(spare_.back());
    spare_.pop_back();
    Node::Owner& owner = *this;
    return node->emplace(loop_, endpoint, options_, listener_, owner);
  }

 protected:
  explicit Topology(const Context& context)
      : loop_{context.loop},
        listener_{context.listener},
        router_{context.router},
        options_{context.options} {}

  /// Keys have another primary now, which may not have them.
  void announce_failover() {
    listener_.check_leases();
    listener_.wake_all_waiters();
  }

  void disconnect_all(const Fault& fault) {
    for (auto& [name, each] : nodes_) (*each)->disconnect(fault);
  }

  /// Destroys the nodes that are not `wanted`, and tells `forget` of each. One that is busy is left
  /// for a later call, and then the result is false. Only from deferred work.
  template <class Wanted, class Forget>
  bool prune(const Wanted& wanted, const Forget& forget) {
    bool all = true;
    for (auto each = nodes_.begin(); each != nodes_.end();) {
      Node& node = **each->second;
      if (wanted(node)) {
        ++each;
      } else if (router_.uses(node) || !node.at_rest()) {
        all = false;
        ++each;
      } else {
        forget(node);
        each->second->reset();
        spare_.push_back(std::move(each->second));
        each = nodes_.erase(each);
      }
    }
    return all;
  }

  Loop& loop_;
  Listener& listener_;
  Topology::Owner& router_;
  ConnectOptions options_;  ///< For the nodes. Each topology adds its way to verify a server.
  std::optional<Fault> dispute_;

 private:
  void on_address(Node& node, const std::optional<Fault>& fault) final {
    router_.resume(&node, fault);
  }
  void on_status(const Node& node, const ServerStatus& status) final {
    router_.on_status(node, status);
  }

  // A pruned node's memory is used again. The engine has an Admission for each `Node*` that it has
  // seen, so those don't pile up either.
  using Storage = std::unique_ptr<std::optional<Node>>;
  std::map<std::string, Storage> nodes_;
  std::vector<Storage> spare_;
};

std::unique_ptr<Topology> make_standalone(const Topology::Context& context);

/// Makes the Topology for a Cluster, or else the one for a single primary that the URL asks for.
using TopologyFactory = std::unique_ptr<Topology> (*)(const Topology::Context&, bool cluster);

}  // namespace latchkey::detail::redis
