#include "etcd/gateway.hpp"

#include <algorithm>
#include <memory>

namespace latchkey::detail::etcd {
namespace {

/// By Lane.
constexpr std::array<std::size_t, 3> connections_per_lane{16, 8, 4};

Result<Credentials> call_for_credentials(const std::function<Credentials()>& fetch) {
  try {
    return fetch();
  } catch (const std::exception& error) {
    return Fault{Errc::denied, "the credentials callback threw: " + printable(error.what()), true};
  } catch (...) {
    return Fault{Errc::denied, "the credentials callback threw", true};
  }
}

bool fits_a_header(const std::string& token) {
  return !token.empty() && token.size() <= 65536 &&
         std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

Gateway::Gateway(Loop& loop, const Config& config, const ClientOptions& options)
    : loop_{loop},
      options_{options},
      credentials_{config.credentials},
      members_{loop, config,
               [this](const std::optional<Fault>& fault) {
                 if (!fault) return pump();
                 move_on();
                 fail_backlog(*fault);
               }},
      http_{loop, config.tls},
      stall_{loop, [this] {
               const bool fetching = login_ == Login::fetching;
               if (!fetching) move_on();
               fail_backlog(outage(fetching ? "the credentials callback has not returned"
                                            : "the host name has not been resolved"));
             }} {
  if (!has_login()) token_.emplace();
}

void Gateway::send(Request request, Route route, Done<Reply> done) {
  backlog(route.lane).calls.push_back({std::move(request), route, std::move(done)});
  pump();
}

// With somewhere else to go, a frozen member gets half of the time, and the next one the rest.
Duration Gateway::patience() const {
  return Duration{options_.timeout} / (members_.several() ? 2 : 1);
}

Http::Post Gateway::post_for(const Request& request, Duration limit) const {
  return {members_.base_url() + std::string{request.path},
          members_.address(),
          token_.value_or(""),
          request.body,
          std::min(limit, patience()),
          nullptr};
}

void Gateway::pump() {
  const auto waiting = [](const Backlog& each) { return !each.calls.empty(); };
  if (std::none_of(lanes_.begin(), lanes_.end(), waiting)) return stall_.cancel();
  if (!get_ready()) {
    stall_.set(login_ == Login::sent ? never : std::min(stall_.at(), loop_.now() + patience()));
    return;
  }
  stall_.cancel();
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    Backlog& lane = lanes_[index];
    while (!lane.calls.empty() && lane.in_flight < connections_per_lane[index]) {
      dispatch(std::move(lane.calls.front()));
      lane.calls.pop_front();
    }
  }
}

bool Gateway::get_ready() {
  if (!members_.resolve()) return false;
  if (token_) return true;
  if (login_ == Login::idle) credentials_ ? log_in(*credentials_) : fetch_credentials();
  return false;
}

void Gateway::dispatch(Call call) {
  ++backlog(call.route.lane).in_flight;
  Http::Post post = post_for(call.request, call.route.patience);
  post.done = [this, call = std::move(call), turn = members_.turn(),
               login = logins_](Result<Http::Response> result) mutable {
    Backlog& lane = backlog(call.route.lane);
    --lane.in_flight;
    // Those behind it would otherwise each wait out a silence of their own, a few at a time.
    std::deque<Call> stuck;
    Fault unsent;
    if (const Fault* fault = std::get_if<Fault>(&result); fault != nullptr && fault->transient) {
      stuck.swap(lane.calls);
      unsent = outage(fault->cause);
    }
    on_outcome(std::move(call), login, read(turn, std::move(result)));
    for (const Call& each : stuck) each.done(unsent);
    pump();
  };
  http_.post(std::move(post));
}

Gateway::Outcome Gateway::read(std::uint64_t turn, Result<Http::Response> result) {
  const auto* response = std::get_if<Http::Response>(&result);
  Outcome outcome = response != nullptr ? parse_reply(response->status, response->body)
                                        : Refusal{.fault = std::get<Fault>(std::move(result))};
  const Refusal* refusal = std::get_if<Refusal>(&outcome);
  if (refusal == nullptr || turn != members_.turn()) return outcome;
  // Also after a bad certificate, which may be this member's alone.
  if (refusal->fault.transient || response == nullptr) move_on();
  return outcome;
}

void Gateway::on_outcome(Call call, std::uint64_t login, Outcome outcome) {
  Refusal* refusal = std::get_if<Refusal>(&outcome);
  if (refusal == nullptr) return call.done(std::get<Reply>(std::move(outcome)));
  if (refusal->kind == Refusal::Kind::lease_missing) {
    Reply reply;
    reply.lease_missing = true;
    return call.done(std::move(reply));
  }
  if (refusal->kind == Refusal::Kind::forbidden && call.request.may_be_forbidden) {
    return call.done(Reply{});
  }
  if (refusal->kind == Refusal::Kind::needs_login && has_login()) {
    if (login == logins_) token_.reset();
    if (!std::exchange(call.logged_in_again, true)) {
      return backlog(call.route.lane).calls.push_front(std::move(call));
    }
    refusal->fault.transient = true;  // The password was good a moment ago.
  }
  call.done(std::move(refusal->fault));
}

void Gateway::fetch_credentials() {
  login_ = Login::fetching;
  const auto result = std::make_shared<Result<Credentials>>(
      outage("cannot start a thread for the credentials callback"));
  const auto then = [this, result] {
    login_ = Login::idle;
    if (const Fault* fault = std::get_if<Fault>(result.get())) return fail_backlog(*fault);
    if (members_.resolve()) log_in(std::get<Credentials>(*result));
    pump();
  };
  const auto work = [result, fetch = options_.credentials] {
    *result = call_for_credentials(fetch);
  };
  if (!loop_.offload(work, then)) loop_.defer(then);
}

void Gateway::log_in(const Credentials& credentials) {
  login_ = Login::sent;
  Http::Post post = post_for(requests::authenticate(credentials), forever);
  post.done = [this, turn = members_.turn()](Result<Http::Response> result) {
    on_login(read(turn, std::move(result)));
  };
  http_.post(std::move(post));
}

void Gateway::on_login(Outcome outcome) {
  login_ = Login::idle;
  if (Reply* reply = std::get_if<Reply>(&outcome)) {
    if (!fits_a_header(reply->token)) return fail_backlog(outage(unexpected_reply().cause));
    token_ = std::move(reply->token);
  } else if (auto& [kind, fault] = std::get<Refusal>(outcome);
             kind == Refusal::Kind::auth_disabled) {
    token_.emplace();  // So passwords can be rolled out before they are demanded.
  } else {
    fault.may_have_run = false;
    return fail_backlog(fault);
  }
  ++logins_;
  pump();
}

void Gateway::fail_backlog(const Fault& fault) {
  stall_.cancel();
  std::array<std::deque<Call>, 3> failed;
  for (std::size_t index = 0; index < lanes_.size(); ++index)
    failed[index].swap(lanes_[index].calls);
  for (const auto& calls : failed) {
    for (const Call& call : calls) call.done(fault);
  }
}

// A watch on a member that has failed would stay silent.
void Gateway::move_on() {
  members_.move_on();
  while (!watches_.empty()) end_watch(watches_.begin()->first);
}

Gateway::WatchId Gateway::watch(Request request, std::function<void(const Reply*)> on_message) {
  if (!token_ || !members_.resolve()) return 0;
  const auto id = std::make_shared<WatchId>();
  Http::Post post = post_for(request, forever);
  post.done = [this, id](const Result<Http::Response>&) { end_watch(*id); };
  post.on_line = [this, id, on_message](std::string_view line) {
    const Outcome outcome = parse_reply(200, line);
    const Reply* reply = std::get_if<Reply>(&outcome);
    reply != nullptr && !reply->watch_ended ? on_message(reply) : end_watch(*id);
  };
  *id = http_.post(std::move(post));
  watches_.emplace(*id, std::move(on_message));
  return *id;
}

void Gateway::cancel(WatchId id) {
  watches_.erase(id);
  http_.cancel(id);
}

void Gateway::end_watch(WatchId id) {
  const auto on_message = std::move(watches_.at(id));
  cancel(id);
  on_message(nullptr);
}

}  // namespace latchkey::detail::etcd
