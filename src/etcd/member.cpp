#include "etcd/member.hpp"

#include <algorithm>

namespace latchkey::detail::etcd {
namespace {

constexpr std::size_t max_idle_connections = 64;

}  // namespace

Member::Member(Loop& loop, const Settings& settings, Address address)
    : loop_{loop},
      settings_{settings},
      address_{std::move(address)},
      host_header_{settings.server_name.empty()
                       ? address_.name.text()
                       : Endpoint{settings.server_name, address_.name.port}.text()} {}

bool Member::silent_for(Duration limit) const {
  const Time cutoff = loop_.now() - limit;
  return std::any_of(pool_.begin(), pool_.end(), [&](const Pooled& each) {
    const Time sent = each.connection->sent_at();
    return each.connection->busy() && !each.streaming && sent >= last_answer_ && sent <= cutoff;
  });
}

bool Member::has_busy_connection() const {
  return std::any_of(pool_.begin(), pool_.end(), [](const Pooled& each) {
    return each.connection->busy() && each.connection->established() && !each.streaming;
  });
}

Member::ConnectionPtr Member::idle_connection() const {
  ConnectionPtr latest;
  for (const auto& [connection, streaming] : pool_) {
    if (!connection->idle()) continue;
    if (!latest || connection->answered_at() > latest->answered_at()) latest = connection;
  }
  return latest;
}

Member::ConnectionPtr Member::best_connection(Duration limit) {
  ConnectionPtr idle = idle_connection();
  if (!idle) return new_connection();
  const Time cutoff = loop_.now() - limit;
  bool suspect = idle->answered_at() < last_lost_request_;
  for (const auto& [connection, streaming] : pool_) {
    if (!connection->busy() || streaming || connection->sent_at() > cutoff) continue;
    if (!connection->established()) return idle;  // New connections are silent too.
    suspect = suspect || idle->answered_at() < connection->sent_at();
  }
  return suspect ? new_connection() : idle;
}

Member::ConnectionPtr Member::new_connection() {
  const auto is_idle = [](const Pooled& each) { return each.connection->idle(); };
  if (static_cast<std::size_t>(std::count_if(pool_.begin(), pool_.end(), is_idle)) >=
      max_idle_connections) {
    std::find_if(pool_.begin(), pool_.end(), is_idle)->connection->close();
  }
  // A closed connection may be on the call stack, or have a failure to deliver, so it goes later.
  std::erase_if(pool_, [this](const Pooled& each) {
    if (each.connection->closed()) loop_.defer([keep = each.connection] {});
    return each.connection->closed();
  });
  pool_.push_back({std::make_shared<HttpConnection>(loop_, address_, settings_.tls.get())});
  return pool_.back().connection;
}

Member::Message Member::format(const Request& request, std::string_view token) const {
  std::string message{"POST /v3/"};
  message.reserve(256 + token.size() + request.body.size());
  message.append(request.path).append(" HTTP/1.1\r\nHost: ").append(host_header_);
  message.append("\r\nContent-Type: application/json\r\nContent-Length: ");
  message.append(std::to_string(request.body.size()));
  // Without it, a member that has lost its quorum would keep the request for seconds.
  if (request.needs_leader) message.append("\r\nGrpc-Metadata-Hasleader: true");
  if (!token.empty()) message.append("\r\nAuthorization: ").append(token);
  message.append("\r\n\r\n").append(request.body);
  return {std::move(message), token.empty() ? request.password : std::string{token}};
}

void Member::send(const ConnectionPtr& connection, const Request& request, const Envelope& envelope,
                  OnResponse done, HttpConnection::OnLine on_line) {
  if (on_line) {
    for (Pooled& each : pool_) each.streaming = each.streaming || each.connection == connection;
  }
  Message message = format(request, envelope.token);
  if (connection->established() || !settings_.identify_connections) {
    return exchange(*connection, message, envelope.deadline, std::move(done), std::move(on_line));
  }
  identify(*connection, envelope.deadline,
           [this, &identified = *connection, message = std::move(message),
            cluster = envelope.cluster, deadline = envelope.deadline, done = std::move(done),
            on_line = std::move(on_line)](Response&& response) {
             if (Failure* failure = std::get_if<Failure>(&response)) {
               failure->kind = Failure::Kind::no_connection;
               failure->fault.may_have_run = false;
               return done(std::move(response));
             }
             if (identity_.cluster != cluster) return done(foreign_cluster(address_.text()));
             // Behind a proxy that closes after each response, only the reply shows its cluster.
             exchange(identified, message, deadline, done, on_line);
           });
}

void Member::exchange(HttpConnection& connection, const Message& message, Time deadline,
                      OnResponse done, HttpConnection::OnLine on_line) {
  const auto on_response = [this, sent = loop_.now(), deadline,
                            established = connection.established(), secret = message.secret,
                            done = std::move(done)](Result<HttpConnection::Response> result) {
    if (Fault* fault = std::get_if<Fault>(&result)) {
      // If a new connection is silent, the idle ones are no worse, and get their turn again.
      if (loop_.now() >= deadline) last_lost_request_ = established ? sent : Time{};
      return done(
          Failure{fault->may_have_run ? Failure::Kind::member : Failure::Kind::no_connection,
                  std::move(*fault)});
    }
    last_answer_ = loop_.now();
    const auto& response = std::get<HttpConnection::Response>(result);
    done(parse_reply(response.status, response.body, secret));
  };
  connection.send(message.text, deadline, on_response, std::move(on_line));
}

// Some versions give the status only to root. They take an empty transaction from anyone.
void Member::identify(HttpConnection& connection, Time deadline, OnResponse done) {
  const OnResponse record = [this, &connection, done = std::move(done)](Response&& response) {
    on_identity(connection, std::move(response), done);
  };
  const auto on_status = [this, &connection, deadline, record](Response&& response) {
    const Failure* failure = std::get_if<Failure>(&response);
    const bool denied = failure != nullptr && (failure->kind == Failure::Kind::needs_login ||
                                               failure->kind == Failure::Kind::forbidden);
    if (!denied) return record(std::move(response));
    exchange(connection, format(requests::empty_transaction(), {}), deadline, record);
  };
  exchange(connection, format(requests::status(), {}), deadline, on_status);
}

// Afterwards every idle connection leads to `identity_.cluster`.
void Member::on_identity(HttpConnection& connection, Response response, const OnResponse& done) {
  const Reply* reply = std::get_if<Reply>(&response);
  if (reply == nullptr || reply->cluster == 0) {
    connection.close();
    if (reply == nullptr) return done(std::move(response));
    return done(Failure{Failure::Kind::member, unexpected_reply()});
  }
  if (identity_.cluster != 0 && identity_.cluster != reply->cluster) {
    for (const Pooled& each : pool_) {
      if (each.connection.get() == &connection) continue;
      each.connection->fail(outage(foreign_cluster(address_.text()).fault.cause, true));
    }
  }
  identity_ = {Identity::State::answering, reply->cluster, reply->serving};
  done(std::move(response));
}

void Member::probe(Time deadline, std::function<void(std::optional<Fault>)> done) {
  identify(*best_connection(forever), deadline,
           [this, done = std::move(done)](Response&& response) {
             Failure* failure = std::get_if<Failure>(&response);
             if (failure == nullptr) return done(std::nullopt);
             identity_.state = Identity::State::failing;
             done(std::move(failure->fault));
           });
}

void Member::disconnect(const std::string& why) {
  for (const Pooled& each : pool_) each.connection->fail(outage(why, true));
}

}  // namespace latchkey::detail::etcd
