#include "redis/topology/topology.hpp"

namespace latchkey::detail::redis {
namespace {

/// The one server that the URL names.
class Standalone final : public Topology {
 public:
  explicit Standalone(const Context& context) : Topology{context} {
    options_.verify_server = [this](const ServerInfo& server) { return verify(server); };
    node_ = &node(context.config.endpoints.front());
  }

  Node* locate(Slot /*slot*/) override { return node_; }
  [[nodiscard]] Node* last_known(Slot /*slot*/) const override { return node_; }

 private:
  std::optional<Fault> verify(const ServerInfo& server) {
    if (server.mode == ServerInfo::Mode::cluster) {
      router_.use_cluster(true);
      return outage("it is a node of a Cluster, whose map is yet to be read");
    }
    if (!server.replica) return std::nullopt;
    return Fault{.cause = "it is a replica; connect to the primary",
                 .transient = true,
                 .reason = Reason::replica};
  }

  void on_lost(Node& /*node*/) override {}

  Node* node_ = nullptr;
};

}  // namespace

std::unique_ptr<Topology> make_standalone(const Topology::Context& context) {
  return std::make_unique<Standalone>(context);
}

}  // namespace latchkey::detail::redis
