#include "zookeeper/breaking.hpp"

#include <algorithm>

#include "base/unless_failed.hpp"
#include "zookeeper/paths.hpp"

namespace latchkey::detail::zookeeper {
namespace {

using Paths = std::vector<std::string>;

/// In the order of the queue.
void find_nodes(Session& session, const std::string& path, const std::string& token,
                Done<Paths> done) {
  const auto then = [path, token](const Reply& queue, const Done<Paths>& to) {
    if (!queue.ok() && queue.status != Status::no_node) return to(queue.fault(path));
    Paths nodes;
    for (const QueueNode& node : QueueNode::in_order(queue.names)) {
      if (node.token == token) nodes.push_back((path + '/').append(node.name));
    }
    to(std::move(nodes));
  };
  session.send(requests::get_children(path), unless_failed<Reply>(std::move(done), then));
}

}  // namespace

void remove_token(Session& session, const std::string& path, const std::string& token,
                  Done<bool> done, const std::function<bool(const std::string&)>& spare) {
  const auto then = [&session, path, spare](Paths& nodes, const Done<bool>& to) {
    if (spare) std::erase_if(nodes, spare);
    if (nodes.empty()) return to(false);
    session.send(requests::multi(requests::for_each(nodes, requests::remove)),
                 unless_failed<Reply>(to, [path](const Reply& reply, const Done<bool>& last) {
                   reply.ok() ? last(true) : last(reply.fault(path));
                 }));
  };
  find_nodes(session, path, token, unless_failed<Paths>(std::move(done), then));
}

// A second copy may find the node read-only, so the answer comes from reading it back.
void mark_token(Session& session, const std::string& path, const std::string& token,
                Done<bool> done) {
  const auto with_nodes = [&session, path](const Paths& nodes, Done<bool> found) {
    if (nodes.empty()) return found(false);
    const auto then = [&session, path, foreign = nodes.size() == 1](
                          const std::vector<Reply>& replies, const Done<bool>& to) {
      const Reply& node = replies.back();
      // Once the mark is written, a holder may let go at any moment.
      if (node.status == Status::no_node) return to(replies.front().ok());
      if (foreign ? time_to_let_go(session, node).has_value() : node.data == revoke_message) {
        return to(true);
      }
      const auto failed = std::ranges::find_if_not(replies, &Reply::ok);
      to(failed != replies.end() ? failed->fault(path) : outage("its holder undid the mark", true));
    };
    session.send_all({requests::multi({requests::set_data(nodes.back(), revoke_message)}),
                      requests::make_read_only(nodes.front()), requests::get_data(nodes.back())},
                     unless_failed<std::vector<Reply>>(std::move(found), then));
  };
  find_nodes(session, path, token, unless_failed<Paths>(std::move(done), with_nodes));
}

// Curator's own `Revoker` only asks, and leaves the ACL alone.
std::optional<Millis> time_to_let_go(const Session& session, const Reply& node) {
  if (node.data != revoke_message || !node.acl_changed) return std::nullopt;
  return node.time_left(std::chrono::ceil<Millis>(session.bound().timeout()));
}

void remove_if_overdue(Session& session, const std::string& node, Done<bool> done) {
  const auto then = [&session, node](const Reply& reply, const Done<bool>& to) {
    if (time_to_let_go(session, reply) != Millis::zero()) return to(false);
    session.send(requests::multi({requests::remove(node)}),
                 unless_failed<Reply>(to, [](const Reply& removed, const Done<bool>& last) {
                   last(removed.ok() || removed.status == Status::no_node);
                 }));
  };
  session.send(requests::get_data(node), unless_failed<Reply>(std::move(done), then));
}

}  // namespace latchkey::detail::zookeeper
