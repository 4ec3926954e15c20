#include "etcd/gateway.hpp"

#include <algorithm>
#include <memory>

namespace latchkey::detail::etcd {
namespace {

/// In the order of priority.
constexpr std::array<Traffic, traffic_kinds> all_traffic{
    Traffic::login, Traffic::renewal, Traffic::release, Traffic::waiter_keep_alive, Traffic::call};

/// For each member. Every request under way has a connection to itself.
constexpr std::size_t max_in_flight(Traffic traffic) {
  return traffic == Traffic::waiter_keep_alive ? 4 : 16;
}

bool fits_a_header(const std::string& token) {
  return !token.empty() && token.size() <= 65536 &&
         std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; });
}

Reply gone_reply() {
  Reply reply;
  reply.gone = true;
  return reply;
}

}  // namespace

Gateway::Gateway(Loop& loop, Listener& listener, const Config& config, const ClientOptions& options,
                 std::function<void()> on_cluster_changed)
    : loop_{loop},
      timeout_{timeout_of(options)},
      on_cluster_changed_{std::move(on_cluster_changed)},
      membership_{loop, *this, listener, config, timeout_},
      url_credentials_{config.credentials},
      credentials_source_{credentials_source(loop, options)},
      credentials_timer_{
          loop, [this] { fail_login(outage("the credentials callback has not returned")); }} {
  if (!has_credentials()) token_.emplace();
}

void Gateway::send(Request request, SendOptions options, Done<Reply> done) {
  queue(options.traffic).push_back({std::move(request), options, std::move(done)});
  send_queued();
}

// With somewhere else to go, a frozen member gets half of the time, and the next one the rest.
Duration Gateway::time_limit(std::size_t members) const {
  return timeout_ / (members > 1 ? 2 : 1);
}

void Gateway::send_queued() {
  for (const Traffic traffic : all_traffic) {
    if (queue(traffic).empty() || !membership_.ready(traffic == Traffic::call)) continue;
    if (!token_ && traffic != Traffic::login) {
      log_in();
      continue;
    }
    while (!queue(traffic).empty() && send_first(traffic)) {
    }
  }
}

// False if the request has to wait for one that is under way.
bool Gateway::send_first(Traffic traffic) {
  Queue& waiting = queue(traffic);
  Pending& first = waiting.front();
  const auto take_first = [&waiting] {
    Pending pending = std::move(waiting.front());
    waiting.pop_front();
    return pending;
  };
  if (first.options.cluster != 0 && first.options.cluster != membership_.id()) {
    loop_.defer([done = take_first().done] { done(gone_reply()); });
    return true;
  }

  std::vector<Member*> members = membership_.members();
  const Duration max_silence = first.options.max_silence;
  if (members.size() > 1 && max_silence < forever) {
    std::stable_partition(members.begin(), members.end(),
                          [&](const Member* member) { return !member->silent_for(max_silence); });
  }
  bool connection_will_come_free = false;
  for (Member* member : members) {
    const auto rejection = std::find_if(
        first.rejections.rbegin(), first.rejections.rend(),
        [&](const Rejection& each) { return each.address == member->address().numeric; });
    const bool rejected = rejection != first.rejections.rend();
    if (rejected && !rejection->new_connection_only) continue;
    if (member->in_flight(traffic) >= max_in_flight(traffic)) return false;
    if (const auto connection =
            rejected ? member->idle_connection() : member->best_connection(max_silence)) {
      transmit(take_first(), *member, connection, time_limit(members.size()));
      return true;
    }
    connection_will_come_free = connection_will_come_free || member->has_busy_connection();
  }
  if (connection_will_come_free) return false;

  // The requests behind it would fare no better.
  membership_.survey_again();
  fail_all(waiting, Fault{first.fault});
  return false;
}

void Gateway::transmit(Pending pending, Member& member, const Member::ConnectionPtr& connection,
                       Duration limit) {
  ++member.in_flight(pending.options.traffic);
  const Time now = loop_.now();
  const Transmission transmission{&member, now, now + limit, logins_};
  const bool with_token = pending.options.traffic != Traffic::login;
  const Member::Envelope envelope{membership_.id(), with_token ? *token_ : std::string_view{},
                                  transmission.deadline};
  const auto shared = std::make_shared<Pending>(std::move(pending));
  member.send(
      connection, shared->request, envelope, [this, shared, transmission](Response&& response) {
        --transmission.member->in_flight(shared->options.traffic);
        if (Reply* reply = std::get_if<Reply>(&response)) {
          on_reply(std::move(*shared), transmission, std::move(*reply));
        } else {
          on_failure(std::move(*shared), transmission, std::get<Failure>(std::move(response)));
        }
        send_queued();
      });
}

void Gateway::on_reply(Pending pending, const Transmission& transmission, Reply reply) {
  last_reply_ = loop_.now();
  if (!membership_.accept(*transmission.member, reply.cluster)) {
    Failure failure = foreign_cluster(transmission.member->address().text());
    failure.fault.may_have_run = true;
    return on_member_failure(std::move(pending), transmission, std::move(failure));
  }
  reply.cluster = membership_.id();
  const bool moved = pending.options.cluster != 0 && pending.options.cluster != reply.cluster;
  pending.done(moved ? gone_reply() : std::move(reply));
}

void Gateway::on_failure(Pending pending, const Transmission& transmission, Failure failure) {
  switch (failure.kind) {
    case Failure::Kind::other_cluster:
      membership_.survey_again();
      [[fallthrough]];
    case Failure::Kind::no_connection:
    case Failure::Kind::member:
      return on_member_failure(std::move(pending), transmission, std::move(failure));
    case Failure::Kind::lease_missing:
      return pending.done(gone_reply());
    case Failure::Kind::auth_disabled:
      // No error, so that passwords can be rolled out before they are demanded.
      if (pending.options.traffic == Traffic::login) {
        Reply reply;
        reply.auth_disabled = true;
        return pending.done(std::move(reply));
      }
      break;
    case Failure::Kind::forbidden:
      if (pending.request.may_be_forbidden) return pending.done(Reply{});
      break;
    case Failure::Kind::needs_login:
      if (!has_credentials() || pending.options.traffic == Traffic::login) break;
      failure.fault.transient = true;  // For the second time: the password was good a moment ago.
      if (std::exchange(pending.logged_in_again, true)) break;
      if (transmission.logins != logins_) {
        return queue(pending.options.traffic).push_front(std::move(pending));
      }
      awaiting_login_.push_back(std::move(pending));
      return log_in();
    case Failure::Kind::request:
      break;
  }
  pending.done(std::move(failure.fault));
}

void Gateway::on_member_failure(Pending pending, const Transmission& transmission,
                                Failure failure) {
  Member& member = *transmission.member;
  const Traffic traffic = pending.options.traffic;
  const bool timed_out = loop_.now() >= transmission.deadline;
  const bool no_connection = failure.kind == Failure::Kind::no_connection;
  membership_.avoid(member);
  if (timed_out || !no_connection) end_watches_on(member);

  if (!timed_out && !failure.fault.may_have_run) {
    // If any member's trouble may pass, the caller should try again.
    if (!pending.rejections.empty() && pending.fault.transient) failure.fault.transient = true;
    pending.fault = std::move(failure.fault);
    pending.rejections.push_back({member.address().numeric, no_connection});
    return queue(traffic).push_front(std::move(pending));
  }
  if (timed_out && last_reply_ < transmission.sent) {
    // The queued requests fail too. Otherwise each would be sent in its turn, and time out.
    fail_all(queue(traffic), outage(failure.fault.cause));
    // The cluster may have been replaced. A new one doesn't answer a request with an old token
    // until its Raft log reaches the index in that token. A login has no token, so its reply gets
    // through.
    if (membership_.single_address() && traffic != Traffic::login && token_ && !token_->empty()) {
      log_in();
    }
  }
  pending.done(std::move(failure.fault));
}

void Gateway::fail_all(Queue& requests, const Fault& fault) {
  if (requests.empty()) return;
  loop_.defer([failed = std::exchange(requests, {}), fault] {
    for (const Pending& pending : failed) pending.done(fault);
  });
}

void Gateway::on_survey(const std::optional<Fault>& fault) {
  const std::vector<Member*> members = membership_.members();
  for (const Member* member : members) {
    if (member != members.front() && !member->healthy()) end_watches_on(*member);
  }
  for (const Traffic traffic : all_traffic) {
    if (!fault || queue(traffic).empty()) continue;
    if (traffic == Traffic::call || members.empty()) fail_all(queue(traffic), *fault);
  }
  send_queued();
}

void Gateway::on_cluster_changed() {
  if (has_credentials()) token_.reset();
  on_cluster_changed_();
}

void Gateway::log_in() {
  if (logging_in_) {
    // Each request that comes to wait for a callback that hangs must still get its answer.
    if (credentials_source_ && credentials_source_->running()) {
      credentials_timer_.set(std::min(credentials_timer_.at(), loop_.now() + timeout_));
    }
    return;
  }
  logging_in_ = true;
  if (url_credentials_) return loop_.defer([this] { authenticate(*url_credentials_); });
  credentials_timer_.set(loop_.now() + timeout_);
  credentials_source_->run([this](Result<Credentials> result) {
    credentials_timer_.cancel();
    if (Fault* fault = std::get_if<Fault>(&result)) return on_login(std::move(*fault));
    authenticate(std::get<Credentials>(result));
  });
}

void Gateway::authenticate(const Credentials& credentials) {
  send(requests::authenticate(credentials), {Traffic::login},
       [this](Result<Reply>&& result) { on_login(std::move(result)); });
}

void Gateway::on_login(Result<Reply> result) {
  logging_in_ = false;
  if (Fault* fault = std::get_if<Fault>(&result)) return fail_login(std::move(*fault));
  Reply& reply = std::get<Reply>(result);
  if (!reply.auth_disabled && !fits_a_header(reply.token)) return fail_login(unexpected_reply());
  token_ = std::move(reply.token);
  ++logins_;
  for (; !awaiting_login_.empty(); awaiting_login_.pop_back()) {
    Pending& pending = awaiting_login_.back();
    queue(pending.options.traffic).push_front(std::move(pending));
  }
  send_queued();
}

void Gateway::fail_login(Fault fault) {
  fault.may_have_run = false;
  fail_all(awaiting_login_, fault);
  if (token_) return;
  for (Queue& each : queues_) fail_all(each, fault);
}

// On a connection of its own, so that it never takes the last working one from the renewals.
Gateway::WatchId Gateway::watch(const Request& request,
                                std::function<void(const Reply*)> on_message) {
  const std::vector<Member*> members = membership_.members();
  if (!token_ || members.empty()) return 0;
  Member& member = *members.front();
  const Member::ConnectionPtr connection = member.new_connection();
  const WatchId id = ++last_watch_id_;
  watches_.emplace(id, OpenWatch{&member, connection, on_message});
  const auto on_line = [this, id, on_message = std::move(on_message)](std::string_view line) {
    const Response response = parse_reply(200, line);
    const Reply* reply = std::get_if<Reply>(&response);
    const bool usable = reply != nullptr && !reply->watch_ended &&
                        (reply->cluster == 0 || reply->cluster == membership_.id());
    usable ? on_message(reply) : end_watch(id);
  };
  member.send(
      connection, request, {membership_.id(), *token_, loop_.now() + time_limit(members.size())},
      [this, id](const Response&) { end_watch(id); }, on_line);
  return id;
}

void Gateway::cancel(WatchId id) {
  const auto watch = watches_.extract(id);
  if (watch.empty()) return;
  if (const auto connection = watch.mapped().connection.lock()) connection->close();
}

// A watch on a member that is frozen, or cut off from the others, would stay silent.
void Gateway::end_watches_on(const Member& member) {
  for (const auto& [id, watch] : watches_) {
    if (watch.member == &member) loop_.defer([this, id = id] { end_watch(id); });
  }
}

void Gateway::end_watch(WatchId id) {
  const auto watch = watches_.find(id);
  if (watch == watches_.end()) return;
  const auto on_message = std::move(watch->second.on_message);
  cancel(id);
  on_message(nullptr);
}

}  // namespace latchkey::detail::etcd
