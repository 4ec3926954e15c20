#include "redis/topology/node.hpp"

#include <algorithm>

namespace latchkey::detail::redis {

Node::Node(Loop& loop, Endpoint endpoint, const ConnectOptions& options, Listener& listener,
           Owner& owner)
    : loop_{loop},
      endpoint_{std::move(endpoint)},
      options_{options},
      listener_{listener},
      owner_{owner} {
  const auto numeric = resolve(endpoint_, false);
  if (const auto* addresses = std::get_if<std::vector<Address>>(&numeric)) {
    address_ = addresses->front();
  } else {
    choice_.emplace(
        loop, endpoint_, options,
        AddressChoice::Hooks{[this](const Result<Address>& choice) { on_choice(choice); },
                             [this] { return in_use(); }});
  }
}

const Connection* Node::ready_connection() const {
  for (const auto& [key, each] : connections_) {
    if (each.ready()) return &each;
  }
  return nullptr;
}

bool Node::behind_strict_proxy() const {
  const Connection* ready = ready_connection();
  return ready != nullptr && ready->server().strict_proxy;
}

bool Node::in_trouble(Duration time) const {
  return std::any_of(connections_.begin(), connections_.end(), [&](const auto& each) {
    const Connection& connection = each.second;
    return connection.delay() >= time ||
           (connection.failing() && connection.last_attempt() > loop_.now() - 4 * time);
  });
}

bool Node::at_rest() {
  return (!choice_ || choice_->at_rest()) &&
         (!subscription_ || subscription_->connection().at_rest()) &&
         std::ranges::all_of(connections_, [](const auto& each) { return each.second.at_rest(); });
}

bool Node::in_use() const {
  return listener_.in_use() && ready_connection() != nullptr;
}

DataConnection& Node::connection(Traffic::Kind kind, int replicas) {
  const Key key{kind, std::max(replicas, 0)};
  if (const auto found = connections_.find(key); found != connections_.end()) return found->second;
  Connection::Hooks hooks{
      .on_ready =
          [this] {
            ever_connected_ = true;
            up_to_date();  // Lookups stop while no connection is ready.
          },
      .on_lost = [this](Connection::Loss loss,
                        const Fault& fault) { on_connection_lost(loss, fault); },
      .on_status = [this, key](bool changed) { on_status(connections_.at(key), changed); }};
  return connections_.try_emplace(key, loop_, *address_, options_, std::move(hooks)).first->second;
}

DataConnection& Node::connection_for(const Traffic& traffic) {
  if (traffic.kind == Traffic::Kind::renewals) return connection_for_renewal(traffic);
  DataConnection& own = connection(traffic.kind, traffic.replicas);
  DataConnection* other = own.failing() ? substitute(traffic, true) : nullptr;
  if (other == nullptr) return own;
  own.open();
  return *other;
}

// A renewal doesn't depend on a new connection: the server may be full, or the password may have
// changed. Nor does it drop a slow one, which other locks depend on.
DataConnection& Node::connection_for_renewal(const Traffic& traffic) {
  DataConnection& own = connection(Traffic::Kind::renewals, traffic.replicas);
  const bool slow = own.delay() >= traffic.timeout;
  DataConnection& next = slow ? connection(Traffic::Kind::spare, traffic.replicas) : own;
  if (next.ready() && next.delay() < traffic.timeout) return next;

  const bool in_trouble = slow || own.failing();
  DataConnection* other = substitute(traffic, in_trouble);
  const bool time_to_connect = other != nullptr && 4 * other->setup_time() < traffic.timeout;
  if (other == nullptr || (time_to_connect && !in_trouble)) return next;
  next.open();
  return *other;
}

// Of those that would do, one for as many replicas is best: WAIT holds up nothing else there.
DataConnection* Node::substitute(const Traffic& traffic, bool any_replicas) {
  DataConnection* found = nullptr;
  for (auto& [key, each] : connections_) {
    if (!each.ready() || each.delay() >= traffic.timeout) continue;
    if (key.second == std::max(traffic.replicas, 0)) return &each;
    if (any_replicas && found == nullptr) found = &each;
  }
  return found;
}

Subscription::State Node::subscribe(const std::string& channel) {
  if (!address_) return Subscription::State::subscribing;
  if (behind_strict_proxy()) return Subscription::State::denied;
  if (!subscription_) subscription_.emplace(loop_, *address_, options_, channel, listener_);
  return subscription_->use();
}

void Node::on_choice(const Result<Address>& choice) {
  if (const Fault* fault = std::get_if<Fault>(&choice)) return owner_.on_address(*this, *fault);
  const auto former = std::exchange(address_, std::get<Address>(choice));
  if (former && former != address_) {
    disconnect(outage("the host name now leads to " + address_->numeric.text()));
    listener_.wake_all_waiters();
  }
  owner_.on_address(*this, std::nullopt);
}

void Node::on_status(const Connection& connection, bool new_incarnation) {
  const ServerInfo& server = connection.server();
  // A grace that is still on is asked for again, since the handshake is too slow to time it by.
  if (server.grace && server.grace->incarnation_name == server.status.incarnation_name &&
      server.grace->passed >= options_.restart_grace) {
    grace_.note_over(server.status.incarnation);
  }
  owner_.on_status(*this, server.status);
  if (new_incarnation) listener_.check_leases();
}

void Node::on_connection_lost(Connection::Loss loss, const Fault& fault) {
  using Loss = Connection::Loss;
  if (disconnecting_) return;
  // One more connection was refused, but the server is there.
  if (loss == Loss::not_opened && ready_connection() != nullptr) return;
  suspect_address();
  owner_.on_lost(*this);
  if (loss == Loss::wrong_server) disconnect(fault);
  if (loss == Loss::broken) listener_.check_leases();
}

void Node::suspect_address() {
  if (choice_) choice_->suspect();
}

void Node::disconnect(const Fault& fault) {
  if (!address_ || std::exchange(disconnecting_, true)) return;
  for (auto& [key, each] : connections_) each.move_to(*address_, fault);
  if (subscription_) subscription_->connection().move_to(*address_, fault);
  disconnecting_ = false;
  if (ever_connected_) listener_.check_leases();
}

}  // namespace latchkey::detail::redis
