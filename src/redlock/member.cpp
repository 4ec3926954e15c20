#include "redlock/member.hpp"

#include <algorithm>

namespace latchkey::detail::redlock {
namespace {

/// The least time between two checks of every lease that one node's dropped connections cause.
constexpr Millis check_spacing{2000};

std::string_view fact(const Facts& facts, std::string_view name) {
  const auto found = facts.find(name);
  return found == facts.end() ? std::string_view{} : found->second;
}

}  // namespace

Member::Member(Loop& loop, Listener& listener, const ClientOptions& options,
               const redis::Config& config, std::shared_ptr<CredentialsSource> credentials,
               const std::deque<Member>& peers)
    : loop_{loop},
      listener_{listener},
      options_{options},
      peers_{peers},
      backend_{loop, *this, options, config, connect_options(config, std::move(credentials))} {}

redis::ConnectOptions Member::connect_options(const redis::Config& config,
                                              std::shared_ptr<CredentialsSource> credentials) {
  redis::ConnectOptions options =
      redis::connect_options(loop_, config, options_, std::move(credentials));
  // Nobody waits for a frozen node, so what it is to find on waking must leave at once. If this
  // client has gone by then, the node can't ask for the text of the release script either.
  options.batch_writes = false;
  options.extra_steps = {
      {{"INFO"}, [this](redis::Reply reply, redis::ServerInfo&) { return verify_server(reply); }},
      {redis::load_release_script(),
       [](redis::Reply, redis::ServerInfo&) { return std::nullopt; }}};
  return options;
}

bool Member::stalled() const {
  return outstanding_ > 0 && (failing_ || loop_.now() - heard_at_ > straggle_limit(options_));
}

void Member::on_end(Fault* fault) {
  --outstanding_;
  heard_at_ = loop_.now();
  failing_ = fault != nullptr && fault->transient;
  if (fault == nullptr) return flaw_.reset();
  fault->cause.insert(0, address_ + ": ");
  if (fault->code == Errc::invalid_argument) flaw_ = Fault{fault->code, fault->cause};
}

void Member::acquire(const SeatPtr& seat, Millis ttl, Done<bool> done) {
  seat->asking = true;
  seat->claim->mode.ttl = ttl;
  seat->longest = std::max(seat->longest, ttl);
  auto on_answer = [this, seat, done = std::move(done)](Result<Answer> result) {
    Fault* fault = std::get_if<Fault>(&result);
    const bool granted = fault == nullptr && std::get<Answer>(result).granted;
    seat->asking = false;
    if (fault == nullptr) seat->granted = granted;
    seat->may_hold = seat->may_hold || granted || (fault != nullptr && fault->may_have_run);
    // A release that has ended before this request may have overtaken it.
    if (seat->given_up && seat->releases == 0) release(seat, nullptr);
    for (auto& [renewal, renewed] : std::exchange(seat->held_renewals, {})) {
      renew(seat, renewal, std::move(renewed));
    }
    fault != nullptr ? done(std::move(*fault)) : done(granted);
  };
  backend_.acquire(seat->claim, {}, watched<Answer>(std::move(on_answer)));
}

void Member::renew(const SeatPtr& seat, Renewal renewal, Done<bool> done) {
  if (seat->asking) {
    seat->held_renewals.emplace_back(renewal, std::move(done));
    return;
  }
  if (!seat->may_hold || seat->given_up) return done(false);
  seat->longest = std::max(seat->longest, renewal.ttl);
  auto on_answer = [seat, done = std::move(done)](Result<Renewed> result) {
    if (Fault* fault = std::get_if<Fault>(&result)) return done(std::move(*fault));
    seat->granted = std::get<Renewed>(result).held;
    done(seat->granted);
  };
  backend_.renew(seat->claim, renewal, watched<Renewed>(std::move(on_answer)));
}

// It doesn't wait for an acquire that is out, but follows it down the same connection: a frozen
// node then finds both when it wakes, even if this process has gone by then.
void Member::release(const SeatPtr& seat, Done<bool> done) {
  seat->given_up = true;
  if (!seat->may_hold && !seat->asking) {
    if (done) done(seat->freed);
    return;
  }
  const Time now = loop_.now();
  if (!stalled()) {
    hold_shutdown(true);
    shutdown_timer_.set(now + straggle_limit(options_));
  }
  ++seat->releases;
  pay({seat, now + seat->longest + options_.timeout}, std::move(done));
}

void Member::pay(Debt debt, Done<bool> done) {
  ++paying_;
  const ClaimPtr claim = debt.seat->claim;
  auto on_answer = [this, debt = std::move(debt), done = std::move(done)](Result<bool> result) {
    Seat& seat = *debt.seat;
    --paying_;
    const Fault* fault = std::get_if<Fault>(&result);
    // One failure may be a stale connection. After two, the node is not worth waiting for.
    const bool hopeless = fault != nullptr && debt.retried;
    refusing_ = fault != nullptr;
    if (fault == nullptr) {
      seat.freed = seat.freed || std::get<bool>(result);
      seat.may_hold = seat.may_hold && seat.asking;
      result = seat.freed;
      backoff_.reset();
    } else if (fault->may_have_run && seat.granted) {
      seat.freed = true;
    }
    // One debt for a seat is enough.
    const bool owed = fault != nullptr && seat.may_hold && seat.releases == 1;
    owed ? debts_.push_back({debt.seat, debt.expiry, true}) : static_cast<void>(--seat.releases);

    if (!debts_.empty() && (fault == nullptr || retry_timer_.at() == never)) {
      retry_timer_.set(loop_.now() + (fault == nullptr ? Duration{} : backoff_.next()));
    }
    if (hopeless || (debts_.empty() && paying_ == 0)) hold_shutdown(false);
    if (done) done(std::move(result));
  };
  backend_.release(claim, watched<bool>(std::move(on_answer)));
}

// One release finds out whether the node is back, so a long outage costs the same for any number.
void Member::retry_debts() {
  const Time now = loop_.now();
  while (!debts_.empty() && (paying_ == 0 || !refusing_)) {
    Debt debt = std::move(debts_.front());
    debts_.pop_front();
    now < debt.expiry ? pay(std::move(debt), nullptr) : static_cast<void>(--debt.seat->releases);
  }
}

void Member::hold_shutdown(bool hold) {
  if (!hold) shutdown_timer_.cancel();
  if (std::exchange(holds_shutdown_, hold) == hold) return;
  hold ? listener_.begin_cleanup() : listener_.end_cleanup();
}

std::optional<Fault> Member::verify_server(redis::Reply reply) {
  if (const auto fault = redis::fault_in(reply)) {
    return Fault{fault->transient ? fault->code : Errc::denied,
                 "Redlock needs INFO to tell its nodes apart, but " + fault->cause,
                 fault->transient};
  }
  const Facts info = redis::parse_info(reply.text().value_or(""));
  const auto flawed = [](const std::string& what) {
    return Fault{Errc::invalid_argument, "it is " + what + "; Redlock needs independent servers"};
  };
  if (fact(info, "cluster_enabled") == "1") return flawed("a node of a Cluster");
  if (fact(info, "role") == "slave") {
    return flawed("a replica of " + printable(fact(info, "master_host")) + ':' +
                  printable(fact(info, "master_port")));
  }
  if (fact(info, "run_id").empty()) return flawed("not known to be one server: INFO has no run_id");
  run_id_ = fact(info, "run_id");
  for (const Member& peer : peers_) {
    // Of two names for one server, the first to be seen keeps its vote.
    if (&peer != this && peer.run_id_ == run_id_) {
      run_id_.clear();
      return flawed("the same server as " + peer.address_);
    }
  }
  return std::nullopt;
}

void Member::report(Event event) {
  if (event.kind != Event::Kind::restart_grace) {
    // The rest are promised once for a client.
    const auto has_warned = [&](const Member& peer) { return peer.warnings_.contains(event.kind); };
    if (std::any_of(peers_.begin(), peers_.end(), has_warned)) return;
    warnings_.insert(event.kind);
  }
  listener_.report(std::move(event));
}

// Even one node's loss can end a lease that had a bare majority, so none is ignored.
void Member::check_leases() {
  const Time now = loop_.now();
  if (now < next_check_) return check_timer_.set(next_check_);
  check_timer_.cancel();
  next_check_ = now + check_spacing;
  listener_.check_leases();
}

}  // namespace latchkey::detail::redlock
