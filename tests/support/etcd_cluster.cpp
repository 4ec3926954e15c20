#include "support/etcd_cluster.hpp"

#include <cstdlib>
#include <stdexcept>

namespace support {
namespace {

bool page_contains(const Port& port, const std::string& path, std::string_view text) {
  const Fd socket = connect_tcp(port.number());
  send_all(socket, "GET " + path + " HTTP/1.0\r\n\r\n");
  std::string page;
  for (std::string part; !(part = receive_some(socket)).empty();) page += part;
  return page.find(text) != std::string::npos;
}

std::string etcd_node_name(std::size_t node) {
  return std::string{"node"}.append(std::to_string(node));
}

}  // namespace

EtcdCluster::EtcdCluster(EtcdOptions options)
    : options_{std::move(options)}, nodes_(options_.nodes) {
  for (std::size_t node = 0; node < size(); ++node) restart(node);
  wait_until_healthy();
}

std::string EtcdCluster::url() const {
  std::string url = options_.tls != nullptr ? "etcds://" : "etcd://";
  for (std::size_t node = 0; node < size(); ++node) {
    url.append(node == 0 ? "" : ",").append(address(node));
  }
  return url;
}

std::string EtcdCluster::endpoint(const Node& node) const {
  return (options_.tls != nullptr ? "https://" : "http://") + node.client.address();
}

std::size_t EtcdCluster::leader() const {
  std::vector<std::size_t> leaders;
  wait_until("etcd to elect a leader", [&] {
    leaders.clear();
    for (std::size_t i = 0; i < size(); ++i) {
      if (nodes_[i].up &&
          page_contains(nodes_[i].metrics, "/metrics", "\netcd_server_is_leader 1")) {
        leaders.push_back(i);
      }
    }
    return leaders.size() == 1;
  });
  return leaders.front();
}

void EtcdCluster::wait_until_healthy() {
  for (Node& node : nodes_) {
    if (!node.up) continue;
    Process& etcd = *node.process;
    const auto healthy = [&] { return page_contains(node.metrics, "/health", R"("true")"); };
    if (!eventually([&] { return !etcd.running() || healthy(); }) || !etcd.running()) {
      throw std::runtime_error("etcd is not healthy:\n" + etcd.err());
    }
  }
}

std::size_t EtcdCluster::add_learner() {
  const std::size_t number = size();
  Node& node = nodes_.emplace_back();
  node.learner = true;
  etcdctl({"member", "add", etcd_node_name(number), "--learner",
           "--peer-urls=http://" + node.peer.address()});
  restart(number);
  wait_until("the learner to join",
             [&] { return page_contains(node.metrics, "/metrics", "\netcd_server_has_leader 1"); });
  return number;
}

void EtcdCluster::freeze(std::size_t node) {
  nodes_.at(node).process->pause();
  nodes_[node].up = false;
}

void EtcdCluster::thaw(std::size_t node) {
  nodes_.at(node).process->resume();
  nodes_[node].up = nodes_[node].process->running();
}

void EtcdCluster::kill(std::size_t node) {
  nodes_.at(node).process->kill();
  nodes_[node].up = false;
}

void EtcdCluster::restart(std::size_t node) {
  Node& self = nodes_.at(node);
  self.process.reset();

  std::string members;
  for (std::size_t i = 0; i < size(); ++i) {
    members += (i == 0 ? "" : ",") + etcd_node_name(i) + "=http://" + nodes_[i].peer.address();
  }
  const char* chosen = std::getenv("ETCD_SERVER");
  std::vector<std::string> argv{chosen != nullptr && *chosen != '\0' ? chosen : "etcd",
                                "--name=" + etcd_node_name(node),
                                "--data-dir=" + dir_.file(etcd_node_name(node)),
                                "--listen-client-urls=" + endpoint(self),
                                "--advertise-client-urls=" + endpoint(self),
                                "--listen-peer-urls=http://" + self.peer.address(),
                                "--initial-advertise-peer-urls=http://" + self.peer.address(),
                                "--listen-metrics-urls=http://" + self.metrics.address(),
                                "--initial-cluster=" + members,
                                "--logger=zap"};
  if (self.learner) argv.emplace_back("--initial-cluster-state=existing");
  if (options_.quick) {
    argv.insert(argv.end(),
                {"--heartbeat-interval=50", "--election-timeout=500", "--unsafe-no-fsync"});
  }
  if (const Certificates* tls = options_.tls) {
    argv.insert(argv.end(),
                {"--cert-file=" + tls->server().certificate, "--key-file=" + tls->server().key});
    // Merely naming an authority makes etcd demand client certificates.
    for (const auto& arg : options_.args) {
      if (arg.starts_with("--client-cert-auth")) argv.push_back("--trusted-ca-file=" + tls->ca());
    }
  }
  argv.insert(argv.end(), options_.args.begin(), options_.args.end());
  self.process.emplace(argv);
  self.up = !self.learner;
}

std::vector<std::string> EtcdCluster::etcdctl_command(const std::vector<std::string>& args) const {
  std::string endpoints;
  for (const Node& node : nodes_) {
    if (node.up) endpoints.append(endpoints.empty() ? "" : ",").append(endpoint(node));
  }
  // With no endpoint, etcdctl would fall back on the machine's own etcd.
  if (endpoints.empty()) throw std::runtime_error("no etcd node is up");
  std::vector<std::string> argv{"etcdctl", "--endpoints=" + endpoints, "--dial-timeout=20s",
                                "--command-timeout=20s"};
  if (const Certificates* tls = options_.tls) {
    argv.insert(argv.end(), {"--cacert=" + tls->ca(), "--cert=" + tls->client().certificate,
                             "--key=" + tls->client().key});
  }
  argv.insert(argv.end(), args.begin(), args.end());
  return argv;
}

std::string EtcdCluster::etcdctl(const std::vector<std::string>& args) const {
  const Finished result = run(etcdctl_command(args));
  if (result.status != 0) throw std::runtime_error("etcdctl failed: " + result.err);
  return result.out;
}

}  // namespace support
