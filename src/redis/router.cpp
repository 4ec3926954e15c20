#include "redis/router.hpp"

#include <utility>

#include "redis/decode.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr int max_redirections = 5;

}  // namespace

bool Response::side_key_refused() const {
  using Kind = ServerError::Kind;
  return error && (error->kind == Kind::migrating || error->kind == Kind::cross_slot ||
                   error->kind == Kind::no_permission);
}

Router::Router(Loop& loop, Listener& listener, const ClientOptions& options, const Config& config,
               VerifyServer verify)
    : loop_{loop},
      listener_{listener},
      options_{options},
      login_{.timeout = options.timeout,
             .tls = config.tls_context,
             .credentials = config.credentials,
             .fetch_credentials = options.credentials,
             .database = config.database,
             .primary_only = !config.service.empty(),
             .ask_uptime = options.restart_grace > Millis::zero(),
             .ask_eviction = static_cast<bool>(options.on_event),
             .verify = std::move(verify)},
      address_{config.address()},
      channel_{options.prefix + "latchkey:wake:" + client_id_},
      topology_{
          (config.service.empty() ? make_cluster : make_sentinels)(loop, *this, config, login_)} {}

void Router::send(Call call) {
  if (call.patience == Duration::zero()) call.patience = options_.timeout;
  route(trips_.insert(trips_.end(), Trip{std::move(call)}));
}

Subscription::State Router::listen(Slot slot) {
  Node* primary = topology_->last_known(slot);
  return primary != nullptr ? primary->subscription(channel_, listener_).use()
                            : Subscription::State::coming;
}

void Router::route(TripRef trip) {
  trip->node = topology_->locate(trip->call.slot);
  trip->node != nullptr ? dispatch(trip) : parked_.push_back(trip);
}

void Router::dispatch(TripRef trip) {
  const Call& call = trip->call;
  Connection& connection = trip->node->lane(call.lane).connection();
  if (call.takes_lock && login_.ask_uptime && held_for_grace(trip, connection)) return;
  if (trip->asking) connection.send({"ASKING"}, call.patience, [](const Result<Reply>&) {});
  connection.send(call.command, call.patience,
                  [this, trip](const Result<Reply>& result) { on_result(trip, result); });
}

// A restart breaks the connection, so the uptime from its greeting holds for all that it carries.
bool Router::held_for_grace(TripRef trip, Connection& connection) {
  if (!connection.ready()) {
    connection.send({"PING"}, trip->call.patience, [this, trip](const Result<Reply>& result) {
      const Fault* fault = std::get_if<Fault>(&result);
      fault != nullptr ? fail(trip, {.fault = {fault->code, fault->cause, fault->transient}})
                       : dispatch(trip);
    });
    return true;
  }
  const Time now = loop_.now();
  const Time over = connection.greeting().started + options_.restart_grace;
  if (now >= over) return false;
  if (now >= warned_of_grace_until_) {
    warned_of_grace_until_ = over;
    listener_.report({.kind = Event::Kind::restart_grace,
                      .message = connection.endpoint().text() +
                                 " has just started, so its locks count as busy for " +
                                 in_millis(over - now) + " more"});
  }
  loop_.defer([this, trip, left = over - now] { finish(trip, {.grace_left = left}); });
  return true;
}

void Router::on_result(TripRef trip, const Result<Reply>& result) {
  const Reply* reply = std::get_if<Reply>(&result);
  if (reply == nullptr) return fail(trip, {.fault = std::get<Fault>(result)});
  if (const auto text = reply->error()) return on_error(trip, *text);
  finish(trip, {*reply, &trip->node->lane(trip->call.lane)});
}

void Router::on_error(TripRef trip, std::string_view text) {
  using Kind = ServerError::Kind;
  ServerError error = ServerError::parse(text);
  if (error.kind == Kind::no_script && trip->call.command.inline_script()) return dispatch(trip);
  if (error.kind == Kind::moved || error.kind == Kind::ask) {
    if (redirect(trip, text, error.kind == Kind::moved)) return;
  }
  // The address may lead to the new primary by now, through DNS, a proxy or the sentinels.
  if (error.kind == Kind::read_only) trip->node->disconnect(error.fault);
  // A primary that is cut off from its Cluster stays connected, and never hears of its successor.
  if (error.kind == Kind::other && error.fault.transient) topology_->on_lost(*trip->node);
  fail(trip, std::move(error));
}

bool Router::redirect(TripRef trip, std::string_view text, bool for_good) {
  const auto endpoint = redirection_in(text, trip->node->endpoint());
  if (!endpoint || ++trip->redirections > max_redirections) return false;
  trip->node = &node(*endpoint);
  trip->asking = !for_good;
  if (for_good) topology_->on_moved(trip->call.slot, *trip->node);
  dispatch(trip);
  return true;
}

void Router::fail(TripRef trip, ServerError error) {
  if (trip->node != nullptr) {
    const std::string server = trip->node->endpoint().text();
    if (server != address_) error.fault.cause.insert(0, server + ": ");
  }
  finish(trip, {.error = std::move(error)});
}

void Router::finish(TripRef trip, const Response& response) {
  trip->call.done(response);
  trips_.erase(trip);
}

void Router::on_ready(Node& node, Connection& connection) {
  topology_->on_ready(node, connection);
  const std::string& policy = connection.greeting().eviction_policy;
  if (policy.empty() || std::exchange(warned_of_eviction_, true)) return;
  listener_.report(
      {.kind = Event::Kind::eviction_risk,
       .message = node.endpoint().text() + " has maxmemory-policy " + printable(policy) +
                  ", so it can evict a held lock when memory is full; use noeviction"});
}

void Router::on_lost(Node& node, bool was_ready) {
  topology_->on_lost(node);
  if (was_ready) listener_.check_leases();
}

Node& Router::node(const Endpoint& endpoint) {
  Node::Owner& owner = *this;
  return nodes_.try_emplace(endpoint.text(), loop_, endpoint, login_, owner).first->second;
}

void Router::on_settled(const std::optional<Fault>& fault) {
  for (const TripRef trip : std::exchange(parked_, {})) {
    fault ? fail(trip, {.fault = {fault->code, fault->cause, fault->transient}}) : route(trip);
  }
}

void Router::on_failover() {
  listener_.check_leases();
  listener_.wake_first_waiters();
}

}  // namespace latchkey::detail::redis
