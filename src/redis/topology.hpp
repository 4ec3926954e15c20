#pragma once

#include <memory>
#include <optional>

#include "redis/config.hpp"
#include "redis/keys.hpp"
#include "redis/node.hpp"

namespace latchkey::detail::redis {

/// Knows which server has a key: the one that was named, a Cluster's, or the sentinels' choice.
class Topology {
 public:
  class Owner {
   public:
    /// The node at that address, made on first use and kept.
    virtual Node& node(const Endpoint& endpoint) = 0;
    /// Requests that `locate` kept waiting can go on; or, with a fault, can't.
    virtual void on_settled(const std::optional<Fault>& fault) = 0;
    /// Keys have another primary now, which may not have them.
    virtual void on_failover() = 0;

   protected:
    ~Owner() = default;
  };

  virtual ~Topology() = default;

  /// Null: wait for `on_settled`.
  virtual Node* locate(Slot slot) = 0;
  /// Asks nobody, so it may be out of date, or null.
  [[nodiscard]] virtual Node* last_known(Slot slot) const = 0;
  virtual void on_ready(Node& /*node*/, Connection& /*connection*/) {}
  /// `node` doesn't answer, or says that it can't serve for now.
  virtual void on_lost(Node& node) = 0;
  /// `node` has the slot now.
  virtual void on_moved(Slot /*slot*/, Node& /*node*/) {}
};

/// One server, which may turn out to be a Cluster's node; or several that must be.
std::unique_ptr<Topology> make_cluster(Loop& loop, Topology::Owner& owner, const Config& config,
                                       const Login& login);
std::unique_ptr<Topology> make_sentinels(Loop& loop, Topology::Owner& owner, const Config& config,
                                         const Login& login);

/// How long one of several servers gets to say where a key is, before the next is asked.
inline Duration discovery_patience(Duration timeout, std::size_t servers) {
  return timeout / static_cast<Duration::rep>(std::min<std::size_t>(servers + 1, 4));
}

}  // namespace latchkey::detail::redis
