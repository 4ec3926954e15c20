#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "support/certificates.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/socket.hpp"

namespace support {

struct EtcdOptions {
  std::size_t nodes = 1;
  /// Further flags, which override the rest: {"--client-cert-auth"}.
  std::vector<std::string> args = {};
  /// Speak TLS to clients, with tls->server(). It must outlive the cluster.
  const Certificates* tls = nullptr;
  /// Halve the election timeout, which makes the shortest lease one second, and never fsync.
  /// Benchmarks turn this off.
  bool quick = true;
};

/// A private etcd cluster on loopback, ready when the constructor returns. The program is
/// $ETCD_SERVER, or else etcd. Nodes are numbered from 0. Not thread-safe.
class EtcdCluster {
 public:
  explicit EtcdCluster(EtcdOptions options = {});

  std::size_t size() const { return nodes_.size(); }
  /// "etcd://" or "etcds://", and the addresses of all nodes.
  std::string url() const;
  /// The client port.
  int port(std::size_t node = 0) const { return nodes_.at(node).client.number(); }
  /// "127.0.0.1:<port>"
  std::string address(std::size_t node = 0) const { return nodes_.at(node).client.address(); }

  /// Waits until exactly one node, of those neither killed nor frozen, says that it leads.
  std::size_t leader() const;
  /// Waits until every node that is neither killed nor frozen can commit.
  void wait_until_healthy();

  /// Starts one more node, as a learner, and returns its number once it has heard from the leader.
  /// Like a node that is down, it is left out of leader(), wait_until_healthy() and etcdctl().
  std::size_t add_learner();

  void freeze(std::size_t node);
  void thaw(std::size_t node);
  void kill(std::size_t node);
  /// Kills the node if it runs, and starts it with its data. Does not wait, as there may be no
  /// quorum yet.
  void restart(std::size_t node);

  /// Runs etcdctl against the nodes that are up, and returns its output. Throws if it fails.
  std::string etcdctl(const std::vector<std::string>& args) const;
  /// The command line for the same, to give to Process for `lock`, `elect` and `watch`.
  std::vector<std::string> etcdctl_command(const std::vector<std::string>& args) const;

 private:
  struct Node {
    Port client;
    Port peer;
    Port metrics;
    std::optional<Process> process;
    bool up = false;
    bool learner = false;
  };

  std::string endpoint(const Node& node) const;

  EtcdOptions options_;
  TempDir dir_;
  std::deque<Node> nodes_;
};

}  // namespace support
