#include "redis/topology/router.hpp"

#include <utility>
#include "redis/topology/scripts.hpp"

#include "redis/topology/announced.hpp"

namespace latchkey::detail::redis {
namespace {

constexpr int max_detours = 5;
/// How old a status may be for a grant or a renewal, on a server that can evict or fail over.
constexpr Millis status_age{1000};

/// With an empty `incarnation` it only reads.
Command grace_command(std::string_view key, std::string_view incarnation) {
  Command command{scripts::grace, {key}, {incarnation}};
  command.inline_script();
  return command;
}

ConnectOptions reading_grace(ConnectOptions options, std::string_view prefix) {
  options.read_grace = grace_command(side_key(prefix, 0, "grace"), "");
  return options;
}

}  // namespace

Router::Router(Loop& loop, Listener& listener, const ClientOptions& client, Config config,
               ConnectOptions options, TopologyFactory make_topology)
    : loop_{loop},
      listener_{listener},
      prefix_{client.prefix},
      safeguards_{loop, listener, client},
      config_{std::move(config)},
      options_{reading_grace(std::move(options), prefix_)},
      channel_{client.prefix + "latchkey:wake:" + client_id_},
      make_topology_{make_topology} {
  use_cluster(config_.service.empty() && config_.endpoints.size() > 1);
}

void Router::use_cluster(bool cluster) {
  std::unique_ptr<Topology>& chosen = cluster ? cluster_ : single_primary_;
  if (!chosen) chosen = make_topology_({loop_, listener_, *this, config_, options_}, cluster);
  topology_ = chosen.get();
  if (cluster) can_fail_over_ = true;
  for (const Ref flight : std::exchange(parked_, {})) choose_node(flight);
}

void Router::send(Request request) {
  choose_node(in_flight_.emplace(in_flight_.end(), std::move(request)));
}

Subscription::State Router::subscribe(Slot slot) {
  Node* primary = topology_->last_known(slot);
  return primary != nullptr ? primary->subscribe(channel_) : Subscription::State::subscribing;
}

bool Router::behind_strict_proxy() const {
  const Node* node = topology_->last_known(0);
  return node != nullptr && node->behind_strict_proxy();
}

void Router::choose_node(Ref flight) {
  const Request& request = flight->request;
  flight->asking = false;
  flight->node = request.node != nullptr ? request.node : topology_->locate(request.slot);
  if (flight->node == nullptr) {
    Node* const known = topology_->last_known(request.slot);
    if (!may_skip_discovery(flight, known)) return park(flight);
    flight->node = known;
  }
  if (request.takes_lock && topology_->dispute()) {
    flight->node = nullptr;
    return loop_.defer(
        [this, flight, fault = *topology_->dispute()] { fail(flight, {.fault = fault}); });
  }
  choose_connection(flight);
}

// A renewal uses an open connection without waiting for DNS or Sentinel. With none, it waits for a
// quarter of its timeout before it tries the old address, where the lock may no longer be.
bool Router::may_skip_discovery(Ref flight, const Node* node) {
  return flight->request.traffic.kind == Traffic::Kind::renewals && node != nullptr &&
         node->has_address() && (node->ready_connection() != nullptr || flight->overdue);
}

void Router::park(Ref flight) {
  parked_.push_back(flight);
  const Traffic& traffic = flight->request.traffic;
  if (traffic.kind != Traffic::Kind::renewals || flight->overdue) return;
  overdue_timer_.set(std::min(overdue_timer_.at(), loop_.now() + traffic.timeout / 4));
}

void Router::send_overdue_renewals() {
  for (const Ref flight : std::exchange(parked_, {})) {
    flight->overdue = flight->request.traffic.kind == Traffic::Kind::renewals;
    flight->overdue ? choose_again(flight) : parked_.push_back(flight);
  }
}

void Router::resume(const Node* node, const std::optional<Fault>& fault) {
  for (const Ref flight : std::exchange(parked_, {})) {
    if (flight->node != node) {
      parked_.push_back(flight);
    } else if (fault) {
      fail(flight, {.fault = {fault->code, fault->cause, fault->transient, false, fault->reason}});
    } else {
      choose_again(flight);
    }
  }
}

// The primary may have changed meanwhile. But only the redirection knows where ASK pointed.
void Router::choose_again(Ref flight) {
  flight->asking ? choose_connection(flight) : choose_node(flight);
}

void Router::choose_connection(Ref flight) {
  Node& node = *flight->node;
  if (!node.up_to_date() && !may_skip_discovery(flight, &node)) return park(flight);
  flight->connection = &node.connection_for(flight->request.traffic);
  write(flight);
}

void Router::write(Ref flight) {
  Request& request = flight->request;
  Connection& connection = *flight->connection;
  if (!connection.ready()) {
    return connection.when_ready([this, flight](const Fault* fault) {
      fault != nullptr ? on_not_connected(flight, *fault) : write(flight);
    });
  }
  if (request.direct_only && connection.server().mode == ServerInfo::Mode::unknown)
    return hold_back(flight);
  if (!passes_safeguards(flight)) return;
  if (connection.server().scripts_ignore_min_replicas) ask_for_min_replicas(flight);
  if (flight->asking) connection.send({"ASKING"}, [](const Result<Reply>&) {});
  if (request.keeps_order && connection.first_use(request.command.script())) {
    request.command.inline_script();
  }
  // A request that needs a command right before it goes alone.
  const bool alone = flight->asking || connection.server().scripts_ignore_min_replicas ||
                     request.command.inlined();
  connection.send(
      request.command, [this, flight](const Result<Reply>& result) { on_result(flight, result); },
      alone ? Batching{}
            : Batching{request.batch.script, request.batch.fenced_acquire, request.slot});
}

void Router::hold_back(Ref flight) {
  loop_.defer([this, flight] {
    finish(flight, {.node = flight->node, .connection = flight->connection, .held_back = true});
  });
}

// False if the request has ended, or will be written again.
bool Router::passes_safeguards(Ref flight) {
  const Request& request = flight->request;
  const bool renews = request.traffic.kind == Traffic::Kind::renewals && request.command.script();
  if (!request.takes_lock && request.reclaims == 0 && !renews && !request.needs_fresh_status)
    return true;

  Connection& connection = *flight->connection;
  const ServerStatus& status = connection.server().status;
  const RestartGrace& grace = flight->node->grace();
  const bool can_evict = !status.eviction_policy.empty();
  if (connection.server().replica || (can_evict && request.needs_fresh_status)) {
    connection.refresh_status(Duration::zero());
  } else if (can_evict || can_fail_over_ || request.needs_fresh_status ||
             !grace.knows(status.incarnation)) {
    connection.refresh_status(status_age);
  }
  if (!request.takes_lock && request.reclaims == 0) return true;
  if (!grace.knows(status.incarnation)) {
    ask_for_grace(flight, flight->asking ? std::nullopt : topology_->grace_slot(*flight->node));
    return false;
  }

  if (request.reclaims != 0) {
    if (status.incarnation != 0 && grace.may_reclaim(request.reclaims, loop_.now())) return true;
    hold_back(flight);
    return false;
  }
  auto refusal = safeguards_.refusal(*flight->node, status);
  // The server may have room again. Then the status that is on its way decides.
  if (!refusal || (connection.awaits_status() && loop_.now() >= grace.grants_from())) return true;
  loop_.defer([this, flight, error = std::move(*refusal)] { fail(flight, error); });
  return false;
}

// Without a slot that the node is known to have, the request's own is used.
void Router::ask_for_grace(Ref flight, std::optional<Slot> slot) {
  Connection& connection = *flight->connection;
  const std::string key = side_key(prefix_, slot.value_or(flight->request.slot), "grace");
  // While the status may be out of date, the record is only read.
  const bool may_write = !connection.awaits_status();
  const Command command =
      grace_command(key, may_write ? connection.server().status.incarnation_name : "");
  if (flight->asking) connection.send({"ASKING"}, [](const Result<Reply>&) {});
  connection.send(command, [=, this, asked = loop_.now()](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) {
      Fault fault = std::get<Fault>(result);
      fault.may_have_run = false;
      return fail(flight, {.fault = std::move(fault)});
    }
    if (const auto text = reply->error()) return on_grace_error(flight, *text, !slot);
    const auto record = GraceRecord::in(*reply);
    if (!record || ++flight->detours > 2 * max_detours) {
      return fail(flight, {.fault = unexpected_reply()});
    }
    const ServerStatus& status = flight->connection->server().status;
    if (record->incarnation_name == status.incarnation_name) {
      flight->node->grace().learn(status.incarnation, record->passed, asked, loop_.now());
    }
    write(flight);
  });
}

void Router::on_grace_error(Ref flight, std::string_view text, bool own_slot) {
  using Kind = ServerError::Kind;
  const ServerError error = ServerError::parse(text, scripts::grace.source);
  if (!own_slot && (error.kind == Kind::moved || error.kind == Kind::ask)) {
    return ask_for_grace(flight, std::nullopt);
  }
  if (!error.forbidden()) return on_error(flight, text);
  const ServerStatus& status = flight->connection->server().status;
  auto fault = safeguards_.do_without_grace(*flight->node, status, error.fault);
  fault ? fail(flight, {.fault = std::move(*fault)}) : write(flight);
}

// Sends a plain write ahead of a script that grants or renews, to hear the NOREPLICAS that the
// script would not get.
void Router::ask_for_min_replicas(Ref flight) {
  const Request& request = flight->request;
  const bool starts_lease = request.takes_lock || request.traffic.kind == Traffic::Kind::renewals;
  if (!starts_lease || request.command.script() == nullptr) return;
  if (flight->asking) flight->connection->send({"ASKING"}, [](const Result<Reply>&) {});
  flight->connection->send(trial_write(request.command.first_key()),
                           [flight](const Result<Reply>& result) {
                             const Reply* reply = std::get_if<Reply>(&result);
                             const auto text = reply != nullptr ? reply->error() : std::nullopt;
                             if (!text || !text->starts_with("NOREPLICAS")) return;
                             flight->refusal = ServerError::parse(*text);
                             flight->refusal->fault.may_have_run = true;
                           });
}

void Router::on_not_connected(Ref flight, Fault fault) {
  Node& node = *flight->node;
  if (node.ready_connection() != nullptr && flight->connection->failing() &&
      ++flight->detours <= max_detours) {
    // Later, because the node may be in the middle of dropping all its connections.
    return loop_.defer([this, flight] { choose_again(flight); });
  }
  const std::string_view advice = topology_->advice_if_unreachable();
  if (!node.ever_connected() && fault.code == Errc::unavailable && !advice.empty()) {
    fault.cause.append("; ").append(advice);
  }
  fail(flight, {.fault = std::move(fault)});
}

void Router::on_result(Ref flight, const Result<Reply>& result) {
  const Reply* reply = std::get_if<Reply>(&result);
  if (reply == nullptr) return fail(flight, {.fault = std::get<Fault>(result)});
  if (flight->refusal) return fail(flight, std::move(*flight->refusal));
  if (const auto text = reply->error()) return on_error(flight, *text);
  if (flight->request.takes_lock) {
    // A status that went ahead of the request may have brought news.
    const ServerStatus& status = flight->connection->server().status;
    auto refusal = flight->node->grace().knows(status.incarnation)
                       ? safeguards_.refusal(*flight->node, status)
                       : ServerError{.fault = outage("it has just been promoted")};
    if (refusal) refusal->fault.may_have_run = true;
    if (refusal) return fail(flight, std::move(*refusal));
  }
  finish(flight, {*reply, flight->node, flight->connection});
}

void Router::on_error(Ref flight, std::string_view text) {
  using Kind = ServerError::Kind;
  const Script* script = flight->request.command.script();
  ServerError error = ServerError::parse(text, script != nullptr ? script->source : "");
  if (error.kind == Kind::no_script && flight->request.command.inline_script()) {
    return write(flight);
  }
  const bool redirection = error.kind == Kind::moved || error.kind == Kind::ask;
  if (redirection && redirect(flight, text, error.kind == Kind::moved)) return;
  const bool cannot_serve =
      error.kind == Kind::read_only || (error.kind == Kind::other && error.fault.transient);
  if (cannot_serve) flight->node->suspect_address();
  if (cannot_serve || redirection) topology_->on_refusal(*flight->node);
  // The address may lead to the new primary by now, through a proxy.
  if (error.kind == Kind::read_only) flight->node->disconnect(error.fault);
  fail(flight, std::move(error));
}

bool Router::redirect(Ref flight, std::string_view text, bool for_good) {
  const auto endpoint = redirection_in(text, flight->node->endpoint());
  if (!endpoint || ++flight->detours > max_detours) return false;
  flight->node = &topology_->node(*endpoint);
  flight->asking = !for_good;
  if (for_good) topology_->on_moved(flight->request.slot, *flight->node);
  choose_connection(flight);
  return true;
}

void Router::fail(Ref flight, ServerError error) {
  if (flight->node != nullptr) {
    const std::string server = flight->node->endpoint().text();
    if (server != address_) error.fault.cause.insert(0, server + ": ");
  }
  finish(flight, {.error = std::move(error)});
}

void Router::finish(Ref flight, const Response& response) {
  flight->request.done(response);
  in_flight_.erase(flight);
}

void Router::on_status(const Node& node, const ServerStatus& status) {
  if (status.online_replicas > 0) can_fail_over_ = true;
  safeguards_.on_status(node, status);
}

}  // namespace latchkey::detail::redis
